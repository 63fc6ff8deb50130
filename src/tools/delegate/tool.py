from typing import Any

from workbench.capabilities.tasks.views import delegate
from workbench.parts import Context


def tool(profile: str, message: str, *, ctx: Context, **options: bool) -> Any:
    return delegate(profile, message, options, ctx)
