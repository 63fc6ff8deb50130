from workbench.builtins.memory.stores import Memory, MemoryStores
from workbench.runs.context import CallContext


def tool(path: str, *, ctx: CallContext, memory: MemoryStores) -> str:
    return Memory(memory, ctx.scope).delete(path)
