"""A proposal's first view: why it exists, what it may touch, whether it works, what it changes."""

from collections.abc import Iterator

from textual.content import Content

from workbench.display import one_line
from workbench.results import Dashboard, Proposal, QueueItem
from workbench.tui.queue.files import file_names, files_page, findings_of
from workbench.tui.text import styles
from workbench.tui.text.code import finding_lines
from workbench.tui.text.lines import BLANK, LABEL_WIDTH, Line, fact, facts
from workbench.tui.text.spec import grants
from workbench.tui.text.styles import ALARM, FAINT, WARN, badge, concat, join, keys, plain

_ORIGINS = {
    "hand": "staged by hand",
    "sample": "a sample shipped with Workbench",
    "import": "imported",
    "run": "saved from a run",
}
_VERDICTS = {
    "passed": ("All gates passed", [("p", "promote")]),
    "warning": ("Passed with warnings", [("p", "promote")]),
    "failed": ("A gate failed", [("e", "edit"), ("b", "send back"), ("w", "waive")]),
    "waiting": ("The gates need your approval", [("a", "approve")]),
    "stale": ("Stale: the live tool changed after the gates ran", [("g", "gate again")]),
    "ungated": ("The gates have not seen this content", [("g", "gate")]),
    "unreviewed": ("Live by policy, and not yet reviewed", [("p", "accept"), ("u", "roll back")]),
}
_SHOWN_RUNS = 3
_SHOWN_FINDINGS = 5
_SHOWN_REASON = 190
_INDENT = Content(" " * LABEL_WIDTH)


def overview_page(dashboard: Dashboard, item: QueueItem) -> list[Line]:
    """Reason, permissions and gates come first and stay short, to fit on a small screen."""
    proposal, reason = item.proposal, dashboard.reason(item)
    brief = one_line(reason, _SHOWN_REASON)
    # An instruction's requirements are its body, which is shown below.
    instruction = proposal.spec and proposal.spec.type == "instruction"
    longer = {
        "Does": proposal.spec.description if proposal.spec else "",
        "In full": reason if len(brief) == _SHOWN_REASON else "",
        "Asked for": "" if instruction else proposal.origin.requirements,
    }
    return [
        fact("Why", brief or plain("No goal was recorded.", FAINT)),
        *_permissions(dashboard, proposal),
        *_gate_summary(item),
        fact("From", _source(item)),
        *facts("Waiting", _waiting(item)),
        *([fact("Files", file_names(dashboard, proposal))] if proposal.digest else []),
        *(fact(label, text.strip()) for label, text in longer.items() if text),
        BLANK,
        *files_page(dashboard, item, whole=False),
    ]


def advice(item: QueueItem) -> str:
    verdict, hints = _VERDICTS[item.state]
    return f"{verdict}. Press {', or '.join(f'{key} to {does}' for key, does in hints)}."


def _permissions(dashboard: Dashboard, proposal: Proposal) -> Iterator[Line]:
    spec, report = proposal.spec, proposal.report
    if spec is None:
        yield fact("May touch", "Unknown: its Skill.md cannot be read.", WARN)
        return
    granted = spec.permissions.grants()
    # The report may be stale, so the comparison with the live version is made again.
    old = dashboard.base_spec(proposal)
    widened = spec.permissions.widened_from(old.permissions) if old else granted
    change = "wider than the live version" if widened else "no wider than the live version"
    note = plain(change, WARN if widened else FAINT) if old and granted else Content()
    yield fact("May touch", join([grants(spec.grants(), widened), note], "  "))
    if spec.pinned:
        yield fact("", concat((" ▲ pinned ", ALARM), "  its text goes into every planner prompt"))
    for tool, rights in report.reaches.items() if report else ():
        yield fact(
            "", f"through {tool}: {', '.join(rights) or 'nothing more'}", WARN * bool(rights)
        )
    if spec.dependencies:
        added = set(spec.dependencies) - set(old.dependencies if old else ())
        yield fact("Packages", grants(list(spec.dependencies), added))
    yield from facts(
        "Signature", (plain(it, WARN) for it in (report.signature_changes if report else ()))
    )


def _gate_summary(item: QueueItem) -> Iterator[Line]:
    report, (verdict, hints) = item.proposal.report, _VERDICTS[item.state]
    text, style = badge(item.state, verdict)
    yield fact("Works", concat((text, f"bold {style}"), "   ", keys(*hints)))
    gates = report.gates if report else ()
    results = item.promoted.gate_results() if item.promoted else {g.name: g.status for g in gates}
    notable = [
        gate
        for gate in gates
        if gate.status not in ("passed", "skipped")
        or (gate.name in ("pytest", "replay") and gate.status == "passed")
    ]
    budget = _SHOWN_FINDINGS
    for gate in sorted(
        notable, key=lambda gate: (gate.status == "passed", gate.status != "failed")
    ):
        yield Line(concat(badge(gate.status, gate.name), f"  {gate.summary}"), _INDENT)
        found = [(gate.name, finding) for finding in gate.findings[:budget]]
        yield from finding_lines(found, LABEL_WIDTH + 2, brief=True)
        budget -= len(found)
    if (more := len(findings_of(item)) - _SHOWN_FINDINGS) > 0:
        yield Line(plain(f"  … and {more:,} more findings, at their lines below", FAINT), _INDENT)
    rest = results.keys() - {gate.name for gate in notable}
    if quiet := [name for name, status in results.items() if status == "passed" and name in rest]:
        yield Line(plain(", ".join(quiet), FAINT), concat(_INDENT, badge("passed", "")))


def _source(item: QueueItem) -> Content:
    proposal, origin = item.proposal, item.proposal.origin
    return join(
        [
            plain(_ORIGINS.get(origin.kind, origin.kind)),
            plain(origin.model),
            plain(styles.ago(proposal.created.timestamp())),
            plain("edited in staging" * proposal.edited, WARN),
        ]
    )


def _waiting(item: QueueItem) -> Iterator[Content]:
    for run in item.waiting[:_SHOWN_RUNS]:
        known = not run.goal or run.goal == item.proposal.origin.reason
        yield concat(
            f"run {run.id}  ", ("resumes on promotion" if known else one_line(run.goal), FAINT)
        )
    if more := item.waiting[_SHOWN_RUNS:]:
        yield plain(f"and {len(more)} more", FAINT)
