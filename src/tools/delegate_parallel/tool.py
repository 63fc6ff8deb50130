from typing import Any

from workbench.builtins.delegation import delegate_parallel
from workbench.wiring import Context


def tool(tasks: list[Any], timeout: int | None = None, *, ctx: Context) -> list[Any]:
    return delegate_parallel(tasks, timeout, ctx)
