"""The ledger's entries as of one commit: reading them from git, caching and filtering them."""

import json
import re
import threading
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from operator import attrgetter

from planner.names import canonical
from workbench.catalog.spec import Approval
from workbench.errors import InputError
from workbench.ledger.entry import ACTIONS, Entry, parse_entry, trailer_text
from workbench.ledger.repository import CommitTrees, GitError, Repository
from workbench.workspace.disk import atomic_write
from workbench.workspace.paths import Workspace

_CACHE_VERSION = 1
_ROW = attrgetter(*(field.name for field in fields(Entry)))

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    authored: int
    entry: Entry | None


@dataclass(frozen=True)
class LedgerHistory:
    head: str | None = None
    shallow: str = ""
    entries: Sequence[Entry] = ()
    """Oldest first."""

    @cached_property
    def by_tool(self) -> dict[str, list[Entry]]:
        grouped: dict[str, list[Entry]] = {}
        for entry in self.entries:
            grouped.setdefault(canonical(entry.tool), []).append(entry)
        return grouped

    @cached_property
    def current(self) -> dict[str, Entry]:
        """For each tool, the last decision that says what is live."""
        return {canonical(entry.tool): entry for entry in self.entries if entry.changes_tool}

    @cached_property
    def approvals(self) -> dict[str, Approval]:
        return {
            name: Approval(entry.digest, entry.by_person)
            for name, entry in self.current.items()
            if entry.approves
        }

    def of(self, name: str) -> list[Entry]:
        return self.by_tool.get(canonical(name), [])


def read_commits(repository: Repository, head: str, since: str | None = None) -> list[Commit]:
    """The commits after `since`, oldest first."""
    layout = "--format=%H%x00%P%x00%at%x00%aI%x00%an <%ae>%x00%B"
    options = ("-z", "--date-order", "--reverse", "--no-show-signature", "--encoding=UTF-8")
    output = repository.run("log", layout, *options, f"{since}..{head}" if since else head, "--")
    words = iter(output.decode(errors="replace").split("\0"))
    commits = []
    for commit, parents, authored, date, author, message in zip(*[words] * 6, strict=False):
        entry = parse_entry(message, commit, date, author)
        commits.append(Commit(commit, parents.split(), int(authored or 0), entry))
    return commits


def entries_of(repository: Repository, commits: Sequence[Commit]) -> list[Entry]:
    """This workspace's decisions; a repository may hold several workspaces."""
    entries = (commit.entry for commit in commits if commit.entry)
    workspace = trailer_text(repository.prefix)
    return [entry for entry in entries if entry.workspace == workspace]


def check_against_trees(trees: CommitTrees, entries: Sequence[Entry]) -> list[Entry]:
    """The entries, with a flaw on each whose commit does not hold the digest that it names."""
    checked = []
    found = trees.at([(entry.commit, entry.tool) for entry in entries])
    for entry, tree in zip(entries, found, strict=True):
        if not entry.flaw and (held := trees.digest(tree, entry.digest)) != entry.digest:
            named = entry.digest[:12] or "no version"
            flaw = f"its trailers name {named}, but it holds {held[:12] or 'no such tool'}"
            entry = replace(entry, flaw=flaw)
        checked.append(entry)
    return checked


class HistoryCache:
    """Keeps the history in memory and on disk, keyed by the commit that it was read up to."""

    def __init__(self, workspace: Workspace, repository: Repository, trees: CommitTrees) -> None:
        self._workspace = workspace
        self._repository = repository
        self._trees = trees
        self._file = workspace.state / "cache" / "ledger"
        self._known = LedgerHistory()
        self._reading = threading.Lock()

    def at(self, head: str | None) -> LedgerHistory:
        if head is None:
            return LedgerHistory()
        if self._is_current(known := self._known, head):
            return known
        with self._reading:
            if self._known.head is None:
                self._known = self._load()
            if not self._is_current(self._known, head):
                self._known = self._read(head)
                self._save(self._known)
            return self._known

    def _is_current(self, known: LedgerHistory, head: str) -> bool:
        # Deepening a shallow clone lengthens the history without moving HEAD.
        return known.head == head and (
            not known.shallow or known.shallow == self._repository.shallow_since()
        )

    def _read(self, head: str) -> LedgerHistory:
        commits = self._added_since_known(head)
        earlier = self._known.entries if commits else ()
        added = entries_of(self._repository, commits or read_commits(self._repository, head))
        # One listing of HEAD confirms most tools. Opening every commit would be quadratic.
        committed = self._trees.tools(head) if added else {}
        unconfirmed = [
            entry
            for entry in LedgerHistory(entries=added).current.values()
            if committed.get(entry.tool, "") != entry.digest
        ]
        checked = {entry.commit: entry for entry in check_against_trees(self._trees, unconfirmed)}
        entries = [*earlier, *(checked.get(entry.commit, entry) for entry in added)]
        return LedgerHistory(head, self._repository.shallow_since(), entries)

    def _added_since_known(self, head: str) -> list[Commit]:
        """The new commits if they extend the known history in a straight line, else none."""
        known = self._known
        if known.head is None or known.shallow:
            return []
        try:
            commits = read_commits(self._repository, head, known.head)
        except GitError:
            return []
        before = [known.head, *(commit.id for commit in commits)]
        straight = all(each.parents == [last] for each, last in zip(commits, before, strict=False))
        return commits if straight else []

    def _load(self) -> LedgerHistory:
        with suppress(OSError, ValueError, TypeError):
            checksum, _, content = self._file.read_bytes().partition(b"\n")
            version, prefix, head, shallow, rows = json.loads(content)
            expected = (_CACHE_VERSION, self._repository.prefix, zlib.crc32(content))
            if (version, prefix, int(checksum)) == expected:
                return LedgerHistory(head, shallow, [Entry(*row) for row in rows])
        return LedgerHistory()

    def _save(self, history: LedgerHistory) -> None:
        rows = [_ROW(entry) for entry in history.entries]
        stored = [_CACHE_VERSION, self._repository.prefix, history.head, history.shallow, rows]
        content = json.dumps(stored).encode()
        with suppress(OSError):
            folder = self._workspace.state_folder("cache")
            atomic_write(self._file, b"%d\n%s" % (zlib.crc32(content), content), folder)


def search(
    entries: Sequence[Entry],
    action: str | None,
    texts: Mapping[str, str | None],
    since: str | datetime | None,
    until: str | datetime | None,
    waived: bool,
) -> list[Entry]:
    """The matches, newest first. Each of `texts` is looked for within the field that it names."""
    if action is not None and action not in ACTIONS:
        raise InputError(f"There is no action '{action}'. Choose from: {', '.join(ACTIONS)}.")
    found = [
        entry
        for entry in reversed(entries)
        if action in (None, entry.action) and (entry.waiver or not waived)
    ]
    for field, text in texts.items():
        if text:
            found = [each for each in found if text.lower() in getattr(each, field).lower()]
    if since:
        start = _parse_time(since)
        found = [each for each in found if datetime.fromisoformat(each.date) >= start]
    if until:
        end = _parse_time(until)
        if isinstance(until, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", until):
            end = end.replace(hour=23, minute=59, second=59)
        found = [each for each in found if datetime.fromisoformat(each.date) <= end]
    return found


def _parse_time(when: str | datetime) -> datetime:
    if isinstance(when, datetime):
        return when.astimezone()
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", when):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        return datetime.fromisoformat(when).astimezone()
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"'{when}' is not a time. Give a date (2025-03-31), a time (2025-03-31T09:00) "
            "or an age (30m, 12h, 7d, 2w)."
        ) from error
