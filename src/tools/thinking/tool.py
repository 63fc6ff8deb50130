from workbench.builtins.thinking import think


def tool(thought: str, next_steps: list[str] | None = None) -> dict[str, str | list[str]]:
    return think(thought, next_steps or [])
