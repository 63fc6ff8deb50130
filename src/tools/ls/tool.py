from workbench.capabilities.files.searching import Search
from workbench.parts import Context


def tool(path: str = ".", *, ctx: Context) -> list[str]:
    return Search(ctx).ls(path)
