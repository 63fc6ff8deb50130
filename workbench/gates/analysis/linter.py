"""Runs ruff on a snapshot, ignoring any configuration or noqa comment in it."""

import json
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from workbench.errors import WorkbenchError
from workbench.gates.analysis.sources import python_files
from workbench.gates.context import GateContext
from workbench.gates.report import Finding

SECONDS = 60

DEFECTS = ("F", "PLE", "B002", "B012", "B015", "B016", "B020", "B025", "B029", "B030")
"""Prefixes of the rules that the ruff gate reports."""
WARN_ONLY = (
    *("F401", "F402", "F541", "F811", "F841", "F842", "F504", "F522", "F523", "F601", "F602"),
    *("B006", "B011", "B012", "B017", "B020", "B023", "E722"),
)
"""Untidy or suspect, yet the code may well work: these only warn."""

_SHELL = "Pass a list of arguments to subprocess.run, without a shell."
_TLS = "Leave certificate and host checks on, with the default TLS settings."
_DATA = "Store the data as JSON."
UNSAFE = {
    "S102": "Write out the logic; never run text as code.",
    "S307": "Use ast.literal_eval or json.loads for data, and walk ast.parse for arithmetic.",
    "S506": "Use yaml.safe_load.",
    "S202": 'Pass filter="data" to extractall.',
    "S201": "Remove debug=True.",
    **dict.fromkeys(("S301", "S302"), _DATA),
    **dict.fromkeys(("S602", "S604", "S605", "S609"), _SHELL),
    **dict.fromkeys(("S323", "S501", "S502", "S503", "S507"), _TLS),
}
"""The security rules that fail, each with its fix."""
RISKY = {
    "S103": "Give access to the owner only.",
    "S104": "Bind to 127.0.0.1.",
    "S113": "Pass timeout= to the request.",
    "S306": "Use tempfile.mkstemp or NamedTemporaryFile.",
    "S608": "Pass values as query parameters.",
    **dict.fromkeys(("S304", "S305", "S505"), "Use a current cipher and key size."),
    **dict.fromkeys(("S312", "S321"), "Use an encrypted protocol."),
}
"""The security rules that warn, since they have legitimate uses."""


@dataclass(frozen=True)
class RuffDiagnostic:
    code: str
    message: str
    file: str
    line: int
    fix: str
    """What ruff itself suggests, if anything."""

    def finding(self, fix: str, severity: Literal["error", "warning"]) -> Finding:
        message = f"{self.message.rstrip('.')} ({self.code})."
        return Finding(message=message, file=self.file, line=self.line, fix=fix, severity=severity)


def lint(context: GateContext) -> list[RuffDiagnostic]:
    """One run serves both the ruff gate and the security gate."""
    from ruff import find_ruff_bin

    folder = context.new.folder.resolve()
    command = [
        *(find_ruff_bin(), "check", "--isolated", "--ignore-noqa", "--no-cache", "--no-fix"),
        *("--exit-zero", "--output-format=json", f"--target-version=py3{sys.version_info.minor}"),
        "--select=" + ",".join((*DEFECTS, *WARN_ONLY, *UNSAFE, *RISKY)),
        # A file that is named is checked whatever an ignore file or a default exclusion says.
        *("--", *(f"./{file}" for file in python_files(folder))),
    ]
    try:
        done = subprocess.run(
            command, cwd=folder, env={}, capture_output=True, timeout=SECONDS, check=True
        )
    except subprocess.CalledProcessError as error:
        raise WorkbenchError(f"ruff failed: {error.stderr.decode(errors='replace')}") from error
    except subprocess.TimeoutExpired as error:
        raise WorkbenchError(f"ruff did not finish in {SECONDS} s.") from error
    return [
        RuffDiagnostic(
            code=each["code"] or "invalid-syntax",
            message=each["message"],
            file=Path(each["filename"]).relative_to(folder).as_posix(),
            line=each["location"]["row"],
            fix=(each["fix"] or {}).get("message") or "",
        )
        for each in json.loads(done.stdout)
    ]


def format_diagnostics(diagnostics: Iterable[RuffDiagnostic]) -> str:
    return "".join(f"{it.file}:{it.line}: {it.code} {it.message}\n" for it in diagnostics)
