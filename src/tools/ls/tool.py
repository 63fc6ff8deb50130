from workbench.builtins.files.searching import Search
from workbench.wiring import Context


def tool(path: str = ".", *, ctx: Context) -> list[str]:
    return Search(ctx).ls(path)
