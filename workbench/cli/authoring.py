"""Commands for writing a tool by hand: new and check."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli.invocation import emit, invocation, opened
from workbench.cli.output import COLOURS, note, show
from workbench.cli.reports import near, report_status
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.api import Workbench
    from workbench.proposals.checking import Checked

app = typer.Typer()

_VERDICTS = {"failed": "failed:", "waiting": "waits for you:", "warning": "passed with warnings:"}


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as csv-total.")],
    kind: Annotated[
        str, typer.Option("--type", metavar="TYPE", help="python, instruction, prompt or plan.")
    ] = "python",
    description: Annotated[str, typer.Option(metavar="TEXT", help="What it does.")] = "",
    parent: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="Write DIR/NAME, which is not live.")
    ] = None,
) -> None:
    """Start a tool in src/tools from a working example."""
    from workbench.proposals.scaffolds import scaffold

    with opened() as workbench:
        parts = workbench.parts
        files = scaffold(
            parts.workspace,
            parts.catalog,
            parts.templates,
            name,
            kind,
            description,
            parent and parent.expanduser(),
        )
        strict = workbench.parts.settings.review.strict
    folder = files[0].parent
    target = near(folder) if parent else name

    def for_people() -> None:
        standing = "held until it is adopted" if strict else "live at once, marked unreviewed"
        show(f"Wrote {name}." if parent else f"Wrote {name}. Each save is {standing}.")
        show("".join(f"  {near(file)}\n" for file in files))
        show(f"Check each save:   workbench check {target} --watch")
        show(f"When it is ready:  workbench {'stage' if parent else 'adopt'} {target}")

    document = {"name": name, "folder": str(folder.resolve()), "files": [f.name for f in files]}
    emit(document, for_people)


@app.command()
def check(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Tool names, folders, or files inside tools."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Check again after each save.")] = False,
) -> None:
    """Run the gates on tools where they lie, and stage nothing.

    With no PATH: the tool in the current folder, else every live tool. The status is 1 if a gate
    fails and 3 if one waits for you.
    """
    from workbench.proposals.checking import Checker, saves
    from workbench.proposals.folders import Targets

    if watch and invocation.get().json:
        raise InputError("--watch never ends, so it cannot print one JSON document. Drop one.")
    with _opened_for(paths or ()) as workbench:
        parts = workbench.parts
        targets = Targets(parts.workspace, parts.catalog, paths or ())
        checker = Checker(parts.workspace, parts.intake, parts.gatekeeper)
        if watch:
            with suppress(KeyboardInterrupt):
                for folders in saves(targets):
                    for folder in folders:
                        _show(checker.check(folder))
                    note("Watching for saves. Ctrl+C ends it.")
            return
        results = []
        for folder in targets.folders():
            results.append(checker.check(folder))
            if not invocation.get().json:
                _show(results[-1])
    statuses = {report_status(each.report) for each in results} - {0}
    emit(
        [each.to_json() for each in results],
        lambda: None if results else note("No tools to check."),
        min(statuses, default=0),
    )


@contextmanager
def _opened_for(paths: Sequence[str]) -> Iterator["Workbench"]:
    """The workspace here, else the one that holds a path, else an empty one for the occasion."""
    from workbench.proposals.folders import is_skill
    from workbench.workspace.paths import Workspace

    given = invocation.get()
    starts = [given.directory, *(p if p.is_dir() else p.parent for p in map(Path, paths))]
    with tempfile.TemporaryDirectory(prefix="workbench-check-") as scratch:
        for start in starts:
            with suppress(InputError):
                given.directory = Workspace.find(start).root
                break
        else:
            if given.directory.is_dir() and (paths or is_skill(Path.cwd())):
                given.directory = Path(scratch)
                Workspace.at(given.directory).tools.mkdir(parents=True)
        with opened() as workbench:
            yield workbench


def _show(checked: "Checked") -> None:
    """Findings start their lines with `file:line:`, as a compiler's do, for editors to follow."""
    gates = checked.report.gates
    for gate in gates:
        for finding in gate.findings:
            place = f"{near(checked.folder / finding.file)}:{finding.line or 1}"
            text = f"{finding.message} {finding.fix}".strip().replace("\n", "\n    ")
            show(f"{place}: {finding.severity}: {text} [{gate.name}]")
        if not gate.findings and gate.status in ("failed", "waiting"):
            show(f"{near(checked.folder)}:1: error: {gate.summary} [{gate.name}]")
    for status, words in _VERDICTS.items():
        if names := [gate.name for gate in gates if gate.status == status]:
            show(f"{checked.folder.name} {words} {', '.join(names)}", colour=COLOURS[status])
            return
    show(f"{checked.folder.name} passed", colour="green")
