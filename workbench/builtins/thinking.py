"""thinking: puts the agent's reasoning on the record. The journal keeps it with the call."""

from collections.abc import Sequence

from workbench.errors import ToolError


def think(thought: str, next_steps: Sequence[str]) -> dict[str, str | list[str]]:
    if not thought.strip():
        raise ToolError("The thought is empty. Write what you know and what follows from it.")
    return {"thought": thought, "next_steps": [step for step in next_steps if step.strip()]}
