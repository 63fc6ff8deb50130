from workbench.capabilities.files.editing import read
from workbench.parts import Context


def tool(path: str, offset: int = 1, limit: int | None = None, *, ctx: Context) -> str:
    return read(path, offset, limit, ctx)
