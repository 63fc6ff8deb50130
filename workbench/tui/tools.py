"""Tools: the live catalog, with its problems and how much each tool is used."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from workbench.api import Workbench
from workbench.display import canonical, duration, one_line, pluralize
from workbench.results import Tool, ToolUsage, WorkspaceState
from workbench.tui import decisions
from workbench.tui.pane import Pane
from workbench.tui.queue.pages import in_reading_order, skill_page
from workbench.tui.text import styles
from workbench.tui.text.code import file_lines, render_markdown
from workbench.tui.text.lines import BLANK, Line, fact, grants, heading, parameter_lines, prose
from workbench.tui.text.styles import BAD, FAINT, WARN, badge, concat, join, plain
from workbench.tui.widgets import Cells

_SHOWN_CALLS = 20


@dataclass(frozen=True)
class ToolItem:
    tool: Tool
    usage: ToolUsage | None

    @property
    def state(self) -> str:
        unreviewed = self.tool.state == "live" and self.tool.source == "workspace"
        return "unreviewed" if unreviewed and not self.tool.reviewed else self.tool.state


def tool_page(workbench: Workbench, item: ToolItem, view: str) -> list[Line]:
    tool = item.tool
    if view == "Overview":
        return [*_facts(workbench, item), BLANK, *_calls(workbench, tool)]
    files = in_reading_order(workbench.dashboard.tool_files(tool))
    if view == "Skill.md":
        if files or not tool.spec:
            return skill_page(files)
        return render_markdown(f"{tool.description}\n\n{tool.spec.body}")
    if not files:
        return [prose(tool.problem or "Its code is not part of this workspace.", FAINT)]
    return [line for file in files for line in (*file_lines(file, whole=True), BLANK)]


def _facts(workbench: Workbench, item: ToolItem) -> Iterator[Line]:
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
        entry = workbench.commands.approval_of(tool.name, tool.digest) if tool.digest else None
        if entry and entry.by_person:
            yield fact("Reviewed", f"by {entry.reviewer} in commit {entry.commit[:7]}")
        else:
            yield fact("Reviewed", "No person has accepted this version.", WARN)
    figures = [plain("never called", FAINT)]
    if usage:
        figures = [
            plain(pluralize(usage.calls, "call")),
            plain(f"{usage.failures:,} failed", BAD if usage.failures else ""),
            plain(f"{duration(usage.seconds / usage.calls)} on average"),
            plain(f"last called {styles.ago(usage.last_call)}"),
        ]
    yield fact("Usage", join(figures))


def _calls(workbench: Workbench, tool: Tool) -> Iterator[Line]:
    if calls := workbench.dashboard.recent_calls(tool.name, _SHOWN_CALLS):
        yield heading("Recent calls")
    for call in calls:
        args = one_line(json.dumps(call.args, ensure_ascii=False), 200)
        result = one_line(styles.pretty(call.value) if call.ok else call.error, 300)
        gutter = concat(
            badge("done" if call.ok else "failed", ""), (f"{styles.age(call.at):<4}", FAINT)
        )
        yield Line(concat(args, (" → ", FAINT), (result, "" if call.ok else BAD)), gutter)


class ToolsPane(Pane[ToolItem]):
    TITLE = "Tools"
    HEADERS = ("STATE", "NAME", "CALLS", "FAILED", "TYPE", "MEAN")
    VIEWS = ("Overview", "Files", "Skill.md")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "accept", "Accept", tooltip="Gate and commit a tool that is not reviewed"),
        Binding("a", "approve", "Approve", tooltip="Approve its packages, or running unconfined"),
        Binding("u", "roll_back", "Roll back", tooltip="Go back to the version before this one"),
        Binding("x", "retire", "Retire", tooltip="Take it out of the catalog"),
    ]

    def items_of(self, state: WorkspaceState) -> dict[str, ToolItem]:
        tools = sorted(
            state.tools, key=lambda it: (it.state == "live", it.source != "workspace", it.name)
        )
        return {it.name: ToolItem(it, state.usage.get(canonical(it.name))) for it in tools}

    def cells(self, item: ToolItem) -> Cells:
        tool, usage = item.tool, item.usage
        return (
            badge(item.state),
            (tool.name, ""),
            (f"{usage.calls:,}" if usage else "", ""),
            (f"{usage.failures:,}" if usage and usage.failures else "", BAD),
            (tool.type if tool.source == "workspace" else tool.source, FAINT),
            (duration(usage.seconds / usage.calls) if usage else "", FAINT),
        )

    def keywords(self, item: ToolItem) -> str:
        return f"{item.tool.description} {item.tool.problem or ''}"

    def title(self, item: ToolItem) -> Content:
        tool = item.tool
        what = f"{tool.type} tool" if tool.source == "workspace" else tool.source
        version = f" · {tool.digest[:12]}" if tool.digest else ""
        return concat((tool.name, "bold"), (f" · {what}{version}", FAINT))

    def lines(self, item: ToolItem, view: str) -> Sequence[Line]:
        return tool_page(self.workbench, item, view)

    def empty(self) -> Sequence[Line]:
        return [prose("There are no tools. Start one with: workbench new NAME")]

    def applies_to(self, action: str, item: ToolItem) -> bool:
        tool = item.tool
        if tool.source != "workspace":
            return False
        if action == "approve":
            return self.dashboard.needs_approval(tool)
        return action != "accept" or (not tool.reviewed and tool.spec is not None)

    def action_accept(self) -> None:
        decisions.adopt(self.app_state, self.item.tool.name, self.item.tool.digest or "")

    def action_approve(self) -> None:
        tool = self.item.tool
        assert tool.spec, "only a readable tool awaits approval"
        approve = partial(self.workbench.approve, tool.name, digest=tool.digest)
        said = f"Approved. {tool.name} can run now."
        start = partial(
            self.app_state.start,
            tool.name,
            "Approving",
            lambda _: approve(),
            lambda _: self.app_state.notify(said),
        )
        decisions.approve(self.app_state, tool.spec, start)

    def action_roll_back(self) -> None:
        decisions.roll_back(self.app_state, self.item.tool.name, self.item.tool.digest)

    def action_retire(self) -> None:
        decisions.retire(self.app_state, self.item.tool.name, self.item.tool.digest)
