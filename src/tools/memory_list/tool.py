from workbench.capabilities.memory.bank import Bank
from workbench.parts import Context


def tool(path: str = "", *, ctx: Context) -> list[str]:
    return Bank(ctx).paths(path)
