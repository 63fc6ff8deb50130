from typing import Any

from workbench.builtins.delegation import delegate_parallel
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings
from workbench.workspace.templates import Templates


def tool(
    tasks: list[Any],
    timeout: int | None = None,
    *,
    ctx: CallContext,
    settings: Settings,
    templates: Templates,
) -> list[Any]:
    return delegate_parallel(tasks, timeout, ctx, settings, templates)
