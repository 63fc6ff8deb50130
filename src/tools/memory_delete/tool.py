from workbench.builtins.memory.bank import Bank
from workbench.wiring import Context


def tool(path: str, *, ctx: Context) -> str:
    return Bank(ctx).delete(path)
