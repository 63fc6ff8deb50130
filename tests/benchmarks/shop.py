"""Goals that need one to three tool calls, run on a small model with the default settings.

    python -m tests.benchmarks.shop [--set fleet] [--results FILE]

A set is a folder with `tools/` and `goals.jsonl`. The sets here are model-labelled. With
`--results`, each goal is written down as it ends and a later run carries on from there.
"""

import argparse
import json
import re
import runpy
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.jobs import add_model_options, write_settings
from workbench import Workbench

_NUMBER = re.compile(r"(?<![\w.-])\d+(?:\.\d+)?(?!\w)")


def score(reply, case, values):
    """Whether the answer stands as a whole token, and whether it does so beside no rival.

    A rival is any other number or, for a text answer, any other of the tools' `values`, unless the
    goal itself holds it.
    """
    text = re.sub(r"(?<=\d),(?=\d{3})|(?<=\d)\.0+\b", "", str(reply))
    answer = case["answer"]
    rivals = _NUMBER.findall(text) if _NUMBER.fullmatch(answer) else values
    others = [each for each in rivals if each != answer and not _holds(case["goal"], each)]
    solved = _holds(text, answer)
    return {"solved": solved, "alone": solved and not any(_holds(text, each) for each in others)}


def _holds(text, token):
    return bool(re.search(rf"(?<![\w.-]){re.escape(token)}(?!\w|[.-]\d)", text))


def table_values(folder):
    """Every text that the set's tools can return."""
    tables = [
        table
        for path in folder.glob("tools/*/tool.py")
        for name, table in runpy.run_path(str(path)).items()
        if name.isupper() and isinstance(table, dict)
    ]
    records = [row for table in tables for row in table.values() if isinstance(row, dict)]
    return {value for record in records for value in record.values() if isinstance(value, str)}


@contextmanager
def ours(folder, options):
    """Yields a function from a goal to its row."""

    def attempt(goal):
        run = wb.run(goal).to_json()
        return {
            "reply": run["answer"] if run["status"] == "done" else None,
            "error": run["error"],
            "steps": [step["type"] + ("" if step["ok"] else "!") for step in run["steps"]],
            "model_calls": run["usage"]["model_calls"],
            "tokens": run["usage"]["tokens"],
        }

    with tempfile.TemporaryDirectory() as scratch:
        Workbench.init(scratch).close()
        shutil.copytree(folder / "tools", Path(scratch, "src", "tools"), dirs_exist_ok=True)
        write_settings(Path(scratch), options)
        with Workbench(scratch) as wb:
            yield attempt


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", default="shop", help="a set in this folder, or the path of one")
    add_model_options(parser)
    parser.add_argument("--results", type=Path, help="a JSON Lines file to write and resume from")
    parser.add_argument("--goals", type=int, nargs="+", help="only these, counted from 1")
    options = parser.parse_args()

    folder = Path(__file__).parent / options.set
    folder = folder if folder.is_dir() else Path(options.set)
    cases = read_lines(folder / "goals.jsonl")
    cases = [cases[number - 1] for number in options.goals] if options.goals else cases
    values = table_values(folder)
    earlier = read_lines(options.results) if options.results and options.results.exists() else []
    done = {row["goal"]: row for row in earlier}

    rows = []
    with ours(folder, options) as attempt:
        for case in cases:
            if not (row := done.get(case["goal"])):
                started = time.perf_counter()
                row = {"goal": case["goal"], **attempt(case["goal"])}
                row["seconds"] = round(time.perf_counter() - started, 1)
                append_line(options.results, row)
            rows.append({**row, **score(row["reply"], case, values)})
            show(rows[-1])
    summarise(rows)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def append_line(path, row):
    if path:
        with path.open("a") as file:
            file.write(json.dumps(row, default=str) + "\n")


def show(row):
    outcome = row["error"] if row["reply"] is None else row["reply"]
    print(f"{'ok  ' if row['solved'] else 'MISS'} {row['goal']} -> {outcome!r:.200}")
    cost = f"{row['model_calls']} model calls, {row['tokens']} tokens, {row['seconds']} s"
    print(f"     {' '.join(row['steps'])} ({cost})", flush=True)


def summarise(rows):
    def mean(key):
        return sum(row[key] for row in rows) / len(rows)

    print(
        f"{sum(row['solved'] for row in rows)} of {len(rows)} solved, "
        f"{sum(row['alone'] for row in rows)} with no rival value; a goal took "
        f"{mean('tokens'):.0f} tokens, {mean('model_calls'):.1f} model calls "
        f"and {mean('seconds'):.0f} s\n"
    )


if __name__ == "__main__":
    main()
