"""The `tools` command."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli.invocation import emit, invocation, open_workbench
from workbench.cli.output import COLOURS, note, show, table
from workbench.cli.reports import relative_path, report_status
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.catalog.spec import Tool

app = typer.Typer()


@app.command()
def tools(
    query: Annotated[
        str | None, typer.Argument(metavar="QUERY", help="Search for tools that do this.")
    ] = None,
    limit: Annotated[int, typer.Option("-k", "--limit", min=1, help="Results of a search.")] = 10,
) -> None:
    """List the catalog, or search it."""
    with open_workbench() as wb:
        found = wb.search(query, limit) if query else wb.tools()
    emit([tool.to_json() for tool in found], lambda: _show_tools(found, ranked=bool(query)))


def _show_tools(found: "list[Tool]", *, ranked: bool) -> None:
    if not found:
        note("No tool matches." if ranked else "No tools. Write one with: workbench new NAME")
        return
    if not ranked:
        # The user's own tools come last, where the eye lands.
        found = sorted(found, key=lambda tool: (tool.source != "builtin", tool.name.lower()))
    rows = [(tool.name, tool.type, _source(tool), tool.state, tool.description) for tool in found]
    table(("NAME", "TYPE", "SOURCE", "STATE", "DESCRIPTION"), rows)
    for tool in found:
        if tool.problem:
            show(f"\n{tool.name} is {tool.state}: {tool.problem}", colour="red")


def _source(tool: "Tool") -> str:
    return "unreviewed" if tool.source == "workspace" and not tool.reviewed else tool.source


if TYPE_CHECKING:
    from workbench.api import Workbench
    from workbench.proposals.check import CheckResult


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

    with open_workbench() as workbench:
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
    target = relative_path(folder) if parent else name

    def for_people() -> None:
        standing = "held until it is adopted" if strict else "live at once, marked unreviewed"
        show(f"Wrote {name}." if parent else f"Wrote {name}. Each save is {standing}.")
        show("".join(f"  {relative_path(file)}\n" for file in files))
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
    from workbench.proposals.check import Checker, CheckTargets, saves

    if watch and invocation.get().json:
        raise InputError("--watch never ends, so it cannot print one JSON document. Drop one.")
    with _opened_for(paths or ()) as workbench:
        parts = workbench.parts
        targets = CheckTargets(parts.workspace, parts.catalog, paths or ())
        checker = Checker(parts.workspace, parts.intake, parts.gatekeeper)
        if watch:
            with suppress(KeyboardInterrupt):
                for folders in saves(targets):
                    for folder in folders:
                        _show_check(checker.check(folder))
                    note("Watching for saves. Ctrl+C ends it.")
            return
        results = []
        for folder in targets.folders():
            results.append(checker.check(folder))
            if not invocation.get().json:
                _show_check(results[-1])
    statuses = {report_status(each.report) for each in results} - {0}
    emit(
        [each.to_json() for each in results],
        lambda: None if results else note("No tools to check."),
        min(statuses, default=0),
    )


@contextmanager
def _opened_for(paths: Sequence[str]) -> Iterator["Workbench"]:
    """The workspace here, else the one that holds a path, else an empty one for the occasion."""
    from workbench.proposals.check import is_skill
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
        with open_workbench() as workbench:
            yield workbench


def _show_check(checked: "CheckResult") -> None:
    """Findings start their lines with `file:line:`, as a compiler's do, for editors to follow."""
    gates = checked.report.gates
    for gate in gates:
        for finding in gate.findings:
            place = f"{relative_path(checked.folder / finding.file)}:{finding.line or 1}"
            text = f"{finding.message} {finding.fix}".strip().replace("\n", "\n    ")
            show(f"{place}: {finding.severity}: {text} [{gate.name}]")
        if not gate.findings and gate.status in ("failed", "waiting"):
            show(f"{relative_path(checked.folder)}:1: error: {gate.summary} [{gate.name}]")
    for status, words in _VERDICTS.items():
        if names := [gate.name for gate in gates if gate.status == status]:
            show(f"{checked.folder.name} {words} {', '.join(names)}", colour=COLOURS[status])
            return
    show(f"{checked.folder.name} passed", colour="green")
