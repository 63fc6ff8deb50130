from collections.abc import Callable

from workbench.builtins.web.fetch import fetch
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


def tool(url: str, *, ctx: CallContext, settings: Settings, notify: Callable[[str], None]) -> str:
    return fetch(url, ctx, settings.capabilities.web, notify)
