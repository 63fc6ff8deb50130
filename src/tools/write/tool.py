from workbench.capabilities.files.editing import write
from workbench.parts import Context


def tool(path: str, content: str, *, ctx: Context) -> str:
    return write(path, content, ctx)
