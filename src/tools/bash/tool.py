from workbench.builtins.files.shell import bash
from workbench.wiring import Context


def tool(command: str, *, ctx: Context) -> dict[str, str]:
    return bash(command, ctx)
