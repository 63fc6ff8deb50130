from workbench.capabilities.memory.bank import Bank
from workbench.parts import Context


def tool(path: str, *, ctx: Context) -> str:
    return Bank(ctx).read(path)
