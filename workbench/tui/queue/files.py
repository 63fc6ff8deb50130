"""A proposal's files. Every file in its folder is at least named."""

import os
from pathlib import Path

from textual.content import Content

from workbench.results import Dashboard, FileChange, Proposal, QueueItem
from workbench.tui.text.code import GateFinding, file_lines, finding_lines
from workbench.tui.text.lines import BLANK, Line, heading, prose
from workbench.tui.text.markdown import render_markdown
from workbench.tui.text.styles import BAD, FAINT, WARN, concat, join, plain

_FIRST = ("tool.py", "plan.json", "skill.md", "test_tool.py")
_MAX_NAMES = 12


def findings_of(item: QueueItem) -> list[GateFinding]:
    gates = item.proposal.report.gates if item.proposal.report else ()
    return [(gate.name, finding) for gate in gates for finding in gate.findings]


def in_reading_order(changes: list[FileChange]) -> list[FileChange]:
    def rank(change: FileChange) -> int:
        return _FIRST.index(name) if (name := change.path.lower()) in _FIRST else len(_FIRST)

    return sorted(changes, key=rank)


def file_names(dashboard: Dashboard, proposal: Proposal) -> Content:
    """Shown at the top, so that a file after a long one is not missed."""
    changes = in_reading_order(dashboard.changes(proposal))
    names = [_file_label(change, new_tool=not proposal.base) for change in changes[:_MAX_NAMES]]
    more, ignored = len(changes) - len(names), len(dashboard.ignored_files(proposal))
    rest = [
        plain(f"{more:,} more" * bool(more), WARN),
        plain(f"{ignored} left out" * bool(ignored), WARN),
    ]
    return join(names + rest)


def _file_label(change: FileChange, *, new_tool: bool) -> Content:
    binary = change.new_text is None
    quiet = change.status == "unchanged"
    status = "" if new_tool or quiet else f" ({change.status})"
    return concat(
        (change.path, FAINT * quiet), (status, FAINT), (" (binary)" if binary else "", WARN)
    )


def files_page(dashboard: Dashboard, item: QueueItem, *, whole: bool) -> list[Line]:
    """Every file in full, or else what differs from the live version."""
    proposal, found = item.proposal, findings_of(item)
    if not proposal.digest:
        return [*finding_lines(found, 0), BLANK, *_unreadable(proposal.folder)]
    changes = in_reading_order(dashboard.changes(proposal))
    paths = {change.path for change in changes}
    lines = list(finding_lines([each for each in found if each[1].file not in paths], 0))
    lines += [BLANK] * bool(lines)
    for change in changes:
        own = [each for each in found if each[1].file == change.path]
        if whole or own or change.status != "unchanged":
            lines += [*file_lines(change, own, whole=whole), BLANK]
    if ignored := dashboard.ignored_files(proposal):
        lines.append(heading("Left out", "in the folder, but never run or committed"))
        lines += [prose(name, WARN) for name in ignored]
    return lines


def skill_page(files: list[FileChange]) -> list[Line]:
    texts = [file.new_text for file in files if file.path.lower() == "skill.md"]
    lines = [line for text in texts if text for line in render_markdown(text)]
    return lines or [prose("There is no readable Skill.md.", WARN)]


def _unreadable(folder: Path) -> list[Line]:
    """Names only: with no snapshot, a link or a pipe could lead anywhere."""
    lines = [heading("On disk", "no snapshot can be taken, so it cannot be promoted")]
    paths = [folder]
    if not folder.is_symlink():
        paths = [
            Path(top, name) for top, dirs, files in os.walk(folder) for name in (*dirs, *files)
        ]
    for path in sorted(paths):
        target = f" → {path.readlink()}" if path.is_symlink() else ""
        lines.append(prose(concat(str(path.relative_to(folder)), (target, BAD))))
    return lines
