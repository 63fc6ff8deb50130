from workbench.capabilities.files.searching import Search
from workbench.parts import Context


def tool(
    pattern: str, path: str = ".", include: str = "*", ignore_case: bool = False, *, ctx: Context
) -> list[dict[str, str | int]]:
    return Search(ctx).grep(pattern, path, include, ignore_case)
