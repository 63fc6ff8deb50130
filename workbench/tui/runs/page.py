"""One run: its goal, how it stands, and each step with the digest that served it."""

import json
from collections.abc import Iterator

from workbench.runs.records import Run, StepRecord
from workbench.tui.text import ink
from workbench.tui.text.ink import BAD, FAINT, GOOD, WARN, joined, keys, listed, marked, plain
from workbench.tui.text.lines import BLANK, Line, fact, heading, prose
from workbench.workspace.display import one_line, pluralize

_SHOWN_STEPS = 1000
_SHOWN_VALUE = 400


def run_page(run: Run, records: list[StepRecord], *, ready: bool) -> list[Line]:
    usage = run.usage
    figures = [joined(marked(run.status)), plain(f"started {ink.ago(run.created)}")]
    if usage.model_calls:
        calls = pluralize(usage.model_calls, "model call")
        figures += [plain(calls), plain(f"{usage.tokens:,} tokens")]
    figures += [plain(f"${usage.cost:.4f}" if usage.cost else "")]
    lines = [fact("Goal", run.goal) if run.goal else fact("Goal", "A plan with no goal.", FAINT)]
    lines += [fact("Status", listed(figures)), *_outcome(run, ready), BLANK, heading("Steps")]
    if earlier := records[:-_SHOWN_STEPS]:
        lines.append(prose(f"{len(earlier):,} earlier steps: workbench runs {run.id}", FAINT))
    steps = [line for step in records[-_SHOWN_STEPS:] for line in _step(step, run)]
    return lines + (steps or [prose("None yet." if not run.finished else "None ran.", FAINT)])


def _outcome(run: Run, ready: bool) -> Iterator[Line]:
    if run.status == "done":
        yield fact("Answer", ink.pretty(run.answer), GOOD)
    elif run.status == "failed":
        yield fact("Error", run.error or "", BAD)
    elif waiting := run.waiting:
        subject = waiting.subject
        text, does = {
            "review": (f"for the review of {subject}", "go to it"),
            "answer": (f"for an answer: {subject}", "answer"),
            "approval": (f"for approval: {subject}", "approve"),
            "interrupted": (f"It was interrupted{subject and f' inside {subject}'}.", "continue"),
        }[waiting.reason]
        if ready:
            text, does = f"{subject} has been decided on.", "continue"
        yield fact("Waiting", joined((text, WARN), "   ", keys(("c", does))))


def _step(step: StepRecord, run: Run) -> Iterator[Line]:
    if step.kind == "reply":
        yield prose("· the model replied", FAINT)
    elif step.kind == "check" and isinstance(step.value, dict) and step.value.get("error"):
        refusal = plain(f"refused: {one_line(step.value['error'], _SHOWN_VALUE)}", BAD)
        yield Line(refusal, joined(marked("failed", "")))
    elif step.kind in ("call", "control"):
        begun = step.state in ("started", "entered")
        state = step.state if not begun else "running" if run.status == "running" else "waiting"
        notes = ((step.digest or "")[:12], ink.duration(step.seconds) if step.seconds else "")
        title = joined((step.type, "bold"), "  ", listed([plain(it, FAINT) for it in notes]))
        yield Line(title, joined(marked(state, "")))
        if step.args:
            yield prose(one_line(json.dumps(step.args, ensure_ascii=False), _SHOWN_VALUE), FAINT, 2)
        if step.error or step.ok:
            result = one_line(step.error or ink.pretty(step.value), _SHOWN_VALUE)
            yield Line(plain(result, BAD if step.error else ""), plain("  → ", FAINT))
