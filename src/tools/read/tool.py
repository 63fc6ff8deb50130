from workbench.builtins.files.editing import read
from workbench.wiring import Context


def tool(path: str, offset: int = 1, limit: int | None = None, *, ctx: Context) -> str:
    return read(path, offset, limit, ctx)
