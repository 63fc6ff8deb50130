from collections.abc import Callable

from workbench.builtins.memory.stores import Memory, MemoryStores
from workbench.runs.context import CallContext


def tool(
    path: str, *, ctx: CallContext, memory: MemoryStores, notify: Callable[[str], None]
) -> str:
    return Memory(memory, ctx.scope).read(path, notify)
