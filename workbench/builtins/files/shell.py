"""bash: a command in the work folder, confined like any tool."""

import re
from collections.abc import Sequence

from workbench.builtins.files.denying import denied_in
from workbench.errors import ToolError
from workbench.runs.context import CallContext
from workbench.sandbox.sandbox import Sandbox
from workbench.workspace.permissions import Permissions
from workbench.workspace.settings.capabilities import FilesSettings

MAX_BYTES = 100_000
"""Linux takes at most 128 KB in one argument."""
_TAIL = 4000
_SETTING = "capabilities.files.denied_commands"


def bash(
    command: str, ctx: CallContext, settings: FilesSettings, sandbox: Sandbox
) -> dict[str, str]:
    _check(command, settings.denied_commands)
    finished = sandbox.command(
        ["env", *_stand_ins(settings.denied_commands), "bash", "-c", "--", command],
        Permissions(files="write", network=settings.network),
        files=ctx.scope.files,
        timeout=settings.timeout_seconds,
        cancelled=ctx.scope.ended,
    )
    output = {"stdout": finished.stdout, "stderr": finished.stderr}
    if finished.timed_out:
        limit = f"{settings.timeout_seconds:g} s (capabilities.files.timeout_seconds)"
        raise ToolError(f"The command timed out after {limit} and was killed.{_tails(output)}")
    if finished.status:
        raise ToolError(f"The command failed with exit status {finished.status}.{_tails(output)}")
    return output


def _check(command: str, denied: Sequence[str]) -> None:
    if not command.strip():
        raise ToolError("The command is empty. Give one, such as: wc -l data.csv")
    if re.search("[\ud800-\udfff]", command):
        raise ToolError("The command holds a broken character. Send it as valid Unicode.")
    if len(command.encode()) > MAX_BYTES:
        raise ToolError(f"The command is over {MAX_BYTES:,} bytes. Write it to a file; run that.")
    if name := denied_in(command, denied):
        raise ToolError(f"The command '{name}' is denied by {_SETTING}, so nothing ran.")


def _stand_ins(denied: Sequence[str]) -> list[str]:
    """Exported functions, which meet a denied name that only an expansion or a script spells."""
    return [
        f"BASH_FUNC_{name}%%=() {{ echo '{name} is denied by {_SETTING}.' >&2; exit 126; }}"
        for name in denied
        if re.fullmatch(r"[A-Za-z_][\w-]*", name) and name not in ("echo", "exit")
    ]


def _tails(output: dict[str, str]) -> str:
    return "".join(
        f"\n{stream}:\n{'…' if len(text) > _TAIL else ''}{text[-_TAIL:].rstrip()}"
        for stream, text in output.items()
        if text.strip()
    )
