"""Tools: the live catalog, with its problems and how much each tool is used."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from planner.names import canonical
from workbench.tui import decisions
from workbench.tui.state import State
from workbench.tui.text.ink import BAD, FAINT, duration, joined, marked
from workbench.tui.text.lines import Line, prose
from workbench.tui.tools.page import Listed, tool_page
from workbench.tui.widgets.area import Area
from workbench.tui.widgets.rows import Cells


class ToolsArea(Area[Listed]):
    TITLE = "Tools"
    HEADERS = ("STATE", "NAME", "CALLS", "FAILED", "TYPE", "MEAN")
    VIEWS = ("Overview", "Files", "Skill.md")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "accept", "Accept", tooltip="Gate and commit a tool that is not reviewed"),
        Binding("a", "approve", "Approve", tooltip="Approve its packages, or running unconfined"),
        Binding("u", "roll_back", "Roll back", tooltip="Go back to the version before this one"),
        Binding("x", "retire", "Retire", tooltip="Take it out of the catalog"),
    ]

    def items_of(self, state: State) -> dict[str, Listed]:
        tools = sorted(
            state.tools, key=lambda it: (it.state == "live", it.source != "workspace", it.name)
        )
        return {it.name: Listed(it, state.usage.get(canonical(it.name))) for it in tools}

    def cells(self, item: Listed) -> Cells:
        tool, usage = item.tool, item.usage
        return (
            marked(item.state),
            (tool.name, ""),
            (f"{usage.calls:,}" if usage else "", ""),
            (f"{usage.failures:,}" if usage and usage.failures else "", BAD),
            (tool.type if tool.source == "workspace" else tool.source, FAINT),
            (duration(usage.seconds / usage.calls) if usage else "", FAINT),
        )

    def keywords(self, item: Listed) -> str:
        return f"{item.tool.description} {item.tool.problem or ''}"

    def title(self, item: Listed) -> Content:
        tool = item.tool
        what = f"{tool.type} tool" if tool.source == "workspace" else tool.source
        version = f" · {tool.digest[:12]}" if tool.digest else ""
        return joined((tool.name, "bold"), (f" · {what}{version}", FAINT))

    def lines(self, item: Listed, view: str) -> Sequence[Line]:
        return tool_page(self.parts, item, view)

    def empty(self) -> Sequence[Line]:
        return [prose("There are no tools. Start one with: workbench new NAME")]

    def offers(self, action: str, item: Listed) -> bool:
        tool = item.tool
        if tool.source != "workspace":
            return False
        if action == "approve":
            return self._awaits_approval(item)
        return action != "accept" or (not tool.reviewed and tool.spec is not None)

    def action_accept(self) -> None:
        decisions.adopt(self.desk, self.item.tool.name, self.item.tool.digest or "")

    def action_approve(self) -> None:
        tool = self.item.tool
        assert tool.spec, "only a readable tool awaits approval"
        work = partial(self.parts.review.approve, tool.name, tool.digest)
        said = f"Approved. {tool.name} can run now."
        start = partial(
            self.desk.work, tool.name, "Approving", work, lambda _: self.desk.tell(said)
        )
        decisions.approve(self.desk, tool.spec, start)

    def action_roll_back(self) -> None:
        decisions.roll_back(self.desk, self.item.tool.name, self.item.tool.digest)

    def action_retire(self) -> None:
        decisions.retire(self.desk, self.item.tool.name, self.item.tool.digest)

    def _awaits_approval(self, item: Listed) -> bool:
        tool, agreements = item.tool, self.parts.agreements
        if tool.spec is None or tool.digest is None or tool.type != "python":
            return False
        trusted = tool.reviewed or agreements.may_run_unconfined(tool.digest)
        may_run = trusted or self.parts.sandbox.support().confined
        return not may_run or bool(agreements.awaited(tool.spec.dependencies))
