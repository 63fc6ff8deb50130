from workbench.builtins.memory.bank import Bank
from workbench.builtins.memory.stores import MemoryStores
from workbench.runs.context import CallContext


def tool(path: str = "", *, ctx: CallContext, memory: MemoryStores) -> list[str]:
    return Bank(memory, ctx.scope).paths(path)
