from typing import Any

from workbench.capabilities.delegation import delegate_parallel
from workbench.parts import Context


def tool(tasks: list[Any], timeout: int | None = None, *, ctx: Context) -> list[Any]:
    return delegate_parallel(tasks, timeout, ctx)
