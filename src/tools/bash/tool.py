from workbench.builtins.files.shell import bash
from workbench.runs.context import CallContext
from workbench.sandbox.sandbox import Sandbox
from workbench.workspace.settings.schema import Settings


def tool(command: str, *, ctx: CallContext, settings: Settings, sandbox: Sandbox) -> dict[str, str]:
    return bash(command, ctx, settings.capabilities.files, sandbox)
