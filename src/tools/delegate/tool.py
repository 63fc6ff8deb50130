from typing import Any

from workbench.background.views import delegate
from workbench.wiring import Context


def tool(profile: str, message: str, *, ctx: Context, **options: bool) -> Any:
    return delegate(profile, message, options, ctx)
