from typing import Any

from workbench.builtins.deep_think import deep_think
from workbench.runs.context import CallContext
from workbench.workspace.templates import Templates


def tool(
    task: str,
    context: str = "",
    max_iterations: int = 3,
    num_branches: int = 3,
    beam_width: int = 2,
    *,
    ctx: CallContext,
    templates: Templates,
) -> dict[str, Any]:
    return deep_think(task, context, max_iterations, num_branches, beam_width, ctx, templates)
