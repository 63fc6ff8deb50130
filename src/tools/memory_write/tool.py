from workbench.builtins.memory.bank import Bank
from workbench.builtins.memory.stores import MemoryStores
from workbench.runs.context import CallContext


def tool(path: str, content: str, *, ctx: CallContext, memory: MemoryStores) -> str:
    return Bank(memory, ctx.scope).write(path, content)
