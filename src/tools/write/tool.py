from workbench.builtins.files.text import write
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


def tool(path: str, content: str, *, ctx: CallContext, settings: Settings) -> str:
    return write(path, content, ctx, settings.capabilities.files)
