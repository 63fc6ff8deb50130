from workbench.capabilities.files.searching import Search
from workbench.parts import Context


def tool(pattern: str, path: str = ".", *, ctx: Context) -> list[str]:
    return Search(ctx).glob(pattern, path)
