from workbench.builtins.memory.bank import Bank
from workbench.wiring import Context


def tool(path: str, content: str, *, ctx: Context) -> str:
    return Bank(ctx).write(path, content, append=True)
