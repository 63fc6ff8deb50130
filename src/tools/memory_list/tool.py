from workbench.builtins.memory.bank import Bank
from workbench.wiring import Context


def tool(path: str = "", *, ctx: Context) -> list[str]:
    return Bank(ctx).paths(path)
