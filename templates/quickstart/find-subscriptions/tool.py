import csv
from collections import defaultdict
from datetime import date
from decimal import Decimal
from itertools import pairwise
from pathlib import Path


def tool(path: str) -> dict:
    """Find the payees that charge every month."""
    charges = defaultdict(list)
    for row in csv.DictReader(Path(path).read_text().splitlines()):
        if (amount := -Decimal(row["amount"])) > 0:
            day = date.fromisoformat(row["date"])
            charges[row["payee"]].append((day, amount))

    found = []
    for payee, paid in charges.items():
        days, amounts = zip(*sorted(paid), strict=True)
        gaps = [(later - day).days for day, later in pairwise(days)]
        if len(gaps) >= 2 and all(26 <= gap <= 35 for gap in gaps):
            found.append((amounts[-1], amounts[0], payee))

    rows = [
        {"payee": payee, "was": float(was), "now": float(now)}
        for now, was, payee in sorted(found, reverse=True)
    ]
    return {
        "count": len(rows),
        "yearly": float(12 * sum(now for now, _, _ in found)),
        "subscriptions": rows,
        "rises": [row for row in rows if row["now"] > row["was"]],
    }
