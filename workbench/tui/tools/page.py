"""One live tool: its state, its figures, its recent calls and its files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.catalog.spec import Tool
from workbench.proposals.changes import compare
from workbench.runs.calls import ToolUsage
from workbench.tui.queue.files import in_reading_order, skill_page
from workbench.tui.text import ink
from workbench.tui.text.code import file_lines
from workbench.tui.text.ink import BAD, FAINT, WARN, joined, listed, marked, plain
from workbench.tui.text.lines import BLANK, Line, fact, heading, prose
from workbench.tui.text.markdown import rendered
from workbench.tui.text.spec import grants, parameter_lines
from workbench.wiring import Parts
from workbench.workspace.display import one_line, pluralize

_SHOWN_CALLS = 20


@dataclass(frozen=True)
class Listed:
    tool: Tool
    usage: ToolUsage | None

    @property
    def state(self) -> str:
        unreviewed = self.tool.state == "live" and self.tool.source == "workspace"
        return "unreviewed" if unreviewed and not self.tool.reviewed else self.tool.state


def tool_page(parts: Parts, item: Listed, view: str) -> list[Line]:
    tool = item.tool
    digest = tool.digest if tool.source == "workspace" else None
    if view == "Overview":
        return [*_facts(parts, item), BLANK, *_calls(parts, tool)]
    if digest and not parts.snapshots.has(digest):
        parts.catalog.snapshot(tool)
    if view == "Skill.md":
        if digest or not tool.spec:
            return skill_page(parts, digest)
        return rendered(f"{tool.description}\n\n{tool.spec.body}")
    if not digest:
        return [prose(tool.problem or "Its code is not part of this workspace.", FAINT)]
    files = parts.snapshots.files(digest)
    changes = in_reading_order(compare(files, files))
    return [line for change in changes for line in (*file_lines(change, whole=True), BLANK)]


def _facts(parts: Parts, item: Listed) -> Iterator[Line]:
    tool, usage = item.tool, item.usage
    if tool.problem:
        yield fact("Problem", tool.problem, BAD if tool.state == "broken" else WARN)
    if tool.description:
        yield fact("Does", tool.description)
    if tool.spec:
        yield from parameter_lines(tool.parameters)
    if tool.source == "workspace":
        if tool.spec:
            yield fact("May touch", grants(tool.spec.grants()))
        if tool.spec and tool.spec.dependencies:
            yield fact("Packages", ", ".join(tool.spec.dependencies))
        entry = parts.ledger.approval_of(tool.name, tool.digest) if tool.digest else None
        if entry and entry.by_person:
            yield fact("Reviewed", f"by {entry.reviewer} in commit {entry.commit[:7]}")
        else:
            yield fact("Reviewed", "No person has accepted this version.", WARN)
    figures = [plain("never called", FAINT)]
    if usage:
        figures = [
            plain(pluralize(usage.calls, "call")),
            plain(f"{usage.failures:,} failed", BAD if usage.failures else ""),
            plain(f"{ink.duration(usage.seconds / usage.calls)} on average"),
            plain(f"last called {ink.ago(usage.last_call)}"),
        ]
    yield fact("Usage", listed(figures))


def _calls(parts: Parts, tool: Tool) -> Iterator[Line]:
    if calls := parts.calls.recent(tool.name, limit=_SHOWN_CALLS):
        yield heading("Recent calls")
    for call in calls:
        args = one_line(json.dumps(call.args, ensure_ascii=False), 200)
        result = one_line(ink.pretty(call.value) if call.ok else call.error, 300)
        gutter = joined(
            marked("done" if call.ok else "failed", ""), (f"{ink.age(call.at):<4}", FAINT)
        )
        yield Line(joined(args, (" → ", FAINT), (result, "" if call.ok else BAD)), gutter)
