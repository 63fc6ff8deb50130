"""What the gates saw: their results with the tests' output, and the replayed calls."""

import json
import re
from collections.abc import Iterator

from textual.content import Content

from workbench.results import GateResult, Json, QueueItem, ReplayedCall
from workbench.tui.text.code import finding_lines
from workbench.tui.text.lines import BLANK, Line, heading, prose
from workbench.tui.text.styles import BAD, FAINT, GOOD, WARN, badge, concat, plain, pretty

_VERDICT_ORDER = ("broken", "differs", "fixed", "still failing", "not replayable", "unchanged")
_RULED = re.compile(r"([=_-])\1{2,80} (.{1,200}?) \1{3,80}")
_SNAPSHOT = re.compile(r"(?<!\S)\S{0,300}/\.workbench/snapshots/[0-9a-f]{40}/")


def gate_named(item: QueueItem, name: str) -> GateResult | None:
    gates = item.proposal.report.gates if item.proposal.report else ()
    return next((gate for gate in gates if gate.name == name), None)


def tests_page(item: QueueItem) -> list[Line]:
    report = item.proposal.report
    if item.promoted:
        results = item.promoted.gate_results().items()
        rows = (
            prose(concat(badge(status, name), (f"  {status}", FAINT))) for name, status in results
        )
        return [heading("Gates", "when policy promoted it"), *rows]
    if report is None:
        return [prose("The gates have not seen this content. Press g to run them.", WARN)]
    lines = []
    for gate in sorted(report.gates, key=lambda gate: gate.name != "pytest"):
        if gate.output.strip():
            lines.append(heading(concat(badge(gate.status, gate.name)), gate.summary))
            lines += [*map(_output_line, gate.output.rstrip().split("\n")), BLANK]
    lines.append(heading("Gates"))
    for gate in report.gates:
        text, style = badge(gate.status, gate.name)
        lines.append(
            Line(concat(gate.status, (f"  {gate.summary}", FAINT)), plain(f"{text:<16}", style))
        )
        lines += finding_lines([(gate.name, each) for each in gate.findings], 4, brief=True)
    return lines


def replay_page(item: QueueItem) -> list[Line]:
    gate = gate_named(item, "replay")
    if not item.proposal.base:
        return [prose("This is a new tool, so there are no past calls to replay.", FAINT)]
    if gate is None:
        return [prose("Nothing has been replayed against this content.", WARN)]
    lines = [prose(concat(badge(gate.status, gate.summary or gate.status)))]
    if gate.calls:
        lines += [BLANK, Line(plain("Live version", "bold"), beside=plain("This proposal", "bold"))]
    for call in sorted(gate.calls, key=lambda call: _VERDICT_ORDER.index(call.verdict)):
        lines += _replayed(call)
    return lines


def _replayed(call: ReplayedCall) -> Iterator[Line]:
    yield heading(concat(badge(call.verdict)), plain(json.dumps(call.args, ensure_ascii=False)))
    style = {"unchanged": FAINT, "differs": WARN, "fixed": GOOD}.get(call.verdict, "")
    old = _result(call.old, call.old_error, FAINT if call.verdict == "unchanged" else "")
    new = _result(call.new, call.new_error, style)
    if call.verdict == "not replayable":
        new = plain("not run: the live version no longer gives this", FAINT)
    yield Line(old, beside=new)
    if call.files:
        yield prose(f"The two leave these files in different states: {', '.join(call.files)}", WARN)


def _result(value: Json, error: str | None, style: str) -> Content:
    if error is not None:
        return plain(error, BAD)
    # Quoted, so that a change from 3 to "3" can be seen.
    return plain(f'"{value}"' if isinstance(value, str) else pretty(value), style)


def _output_line(text: str) -> Line:
    """pytest pads to 80 columns and names the snapshot, and both would only fold badly."""
    if ruled := _RULED.fullmatch(text):
        return Line(plain(f"{ruled[1] * 3} {ruled[2]}", "bold"), code=True)
    text = _SNAPSHOT.sub("", re.sub(r" {2,80}(?=\[ *\d+%\]$)", "  ", text))
    return Line(plain(text, BAD * text.startswith(("E ", "FAILED", "ERROR"))), code=True)
