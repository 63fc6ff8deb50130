from workbench.builtins.files.searching import Search
from workbench.wiring import Context


def tool(pattern: str, path: str = ".", *, ctx: Context) -> list[str]:
    return Search(ctx).glob(pattern, path)
