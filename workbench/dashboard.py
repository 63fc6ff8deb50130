"""Everything that the lists show, read in one go."""

from collections import defaultdict
from dataclasses import dataclass, field

from planner.names import canonical
from workbench.catalog.spec import Tool
from workbench.errors import InputError
from workbench.ledger.entry import Entry
from workbench.proposals.proposal import Proposal
from workbench.runs.calls import ToolUsage
from workbench.runs.records import Run
from workbench.wiring.parts import Parts

RECENT_RUNS = 200
_MOST_WAITING = 10_000


@dataclass(frozen=True)
class QueueItem:
    """One entry of the queue."""

    proposal: Proposal
    waiting: tuple[Run, ...] = ()
    promoted: Entry | None = None
    """Policy's promotion, for a tool that is live already."""

    @property
    def key(self) -> str:
        return f"{self.proposal.name}/live" if self.promoted else self.proposal.name

    @property
    def state(self) -> str:
        return "unreviewed" if self.promoted else self.proposal.state


@dataclass(frozen=True)
class WorkspaceState:
    queue: list[QueueItem] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    usage: dict[str, ToolUsage] = field(default_factory=dict)
    log: list[Entry] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    ready: frozenset[str] = frozenset()
    """The parked runs whose tool has been decided on."""


def read_state(parts: Parts) -> WorkspaceState:
    parked = parts.runner.runs("waiting", _MOST_WAITING)
    runs = {run.id: run for run in (*parked, *parts.runner.runs(None, RECENT_RUNS))}
    waiting: dict[str, list[Run]] = defaultdict(list)
    for run in parked:
        if run.waiting and run.waiting.reason == "review":
            waiting[canonical(run.waiting.subject)].append(run)
    staged = [
        QueueItem(proposal, tuple(waiting.get(canonical(proposal.name), ())))
        for proposal in parts.staging.proposals()
    ]
    ready = (run.id for each in waiting.values() if parts.runner.is_ready(each[0]) for run in each)
    return WorkspaceState(
        queue=[*sorted(staged, key=lambda each: not each.waiting), *_unaccepted(parts)],
        tools=parts.catalog.tools(),
        usage=parts.calls.usage(),
        log=parts.ledger.log(),
        runs=sorted(runs.values(), key=lambda run: -run.created),
        ready=frozenset(ready),
    )


def _unaccepted(parts: Parts) -> list[QueueItem]:
    found = []
    for entry in parts.staging.unaccepted():
        try:
            found.append(QueueItem(parts.staging.live(entry.tool), promoted=entry))
        except (InputError, FileNotFoundError):
            continue  # It was rolled back a moment ago.
    return found
