from workbench.capabilities.files.shell import bash
from workbench.parts import Context


def tool(command: str, *, ctx: Context) -> dict[str, str]:
    return bash(command, ctx)
