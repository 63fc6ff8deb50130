from workbench.builtins.files.editing import write
from workbench.wiring import Context


def tool(path: str, content: str, *, ctx: Context) -> str:
    return write(path, content, ctx)
