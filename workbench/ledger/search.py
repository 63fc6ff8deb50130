"""Filters the ledger's entries."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from workbench.errors import InputError
from workbench.ledger.entry import ACTIONS, Entry

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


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
        start = _moment(since)
        found = [each for each in found if datetime.fromisoformat(each.date) >= start]
    if until:
        end = _moment(until)
        if isinstance(until, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", until):
            end = end.replace(hour=23, minute=59, second=59)
        found = [each for each in found if datetime.fromisoformat(each.date) <= end]
    return found


def _moment(when: str | datetime) -> datetime:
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
