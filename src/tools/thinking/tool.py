from workbench.errors import ToolError


def tool(thought: str, next_steps: list[str] | None = None) -> dict[str, str | list[str]]:
    if not thought.strip():
        raise ToolError("The thought is empty. Write what you know and what follows from it.")
    return {"thought": thought, "next_steps": [step for step in next_steps or [] if step.strip()]}
