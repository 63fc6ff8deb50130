from workbench.builtins.files.searching import Search
from workbench.wiring import Context


def tool(
    pattern: str, path: str = ".", include: str = "*", ignore_case: bool = False, *, ctx: Context
) -> list[dict[str, str | int]]:
    return Search(ctx).grep(pattern, path, include, ignore_case)
