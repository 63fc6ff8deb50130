from workbench.builtins.memory.stores import Memory, MemoryStores
from workbench.runs.context import CallContext


def tool(path: str, content: str, *, ctx: CallContext, memory: MemoryStores) -> str:
    return Memory(memory, ctx.scope).write(path, content, append=True)
