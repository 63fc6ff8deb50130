from typing import Any

from workbench.background.tools import TaskStarter
from workbench.runs.context import CallContext


def tool(
    profile: str, message: str, *, ctx: CallContext, task_starter: TaskStarter, **options: bool
) -> Any:
    return task_starter.delegate(profile, message, options, ctx)
