"""Recall of tool search on ToolE, before and after the tools have served past queries.

    python -m tests.benchmarks.toole --data FOLDER

FOLDER holds tools.json (name to description), and queries.jsonl and past.jsonl (query and tool).
Run it with WORKBENCH_EMBEDDING_MODEL=none to measure BM25 alone.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support import write_tool
from workbench import Workbench
from workbench.ledger.setup import init_workspace
from workbench.workspace.templates import Templates

TARGETS = {"cold": 0.77, "warm": 0.88}


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def install(wb, folder, descriptions):
    """Writes each tool under a valid name, and gives those names by the set's own."""
    names = {}
    for original, description in descriptions.items():
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", original).strip("-_")
        while wb.parts.catalog.is_reserved(name) or wb.parts.catalog.get(name):
            name += "-tool"
        write_tool(folder, name, description=description)
        names[original] = name
    broken = [tool.problem for tool in wb.tools() if tool.state != "live"]
    assert not broken, broken
    return names


def measure(wb, queries, names):
    ranks, seconds = [], []
    for row in queries:
        started = time.perf_counter()
        found = [tool.name for tool in wb.search(row["query"], k=5)]
        seconds.append(time.perf_counter() - started)
        wanted = names[row["tool"]]
        ranks.append(found.index(wanted) + 1 if wanted in found else None)
    return {
        "recall_at_1": ranks.count(1) / len(ranks),
        "recall_at_5": 1 - ranks.count(None) / len(ranks),
        "median_ms": statistics.median(seconds) * 1000,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds ToolE")
    data = parser.parse_args().data
    queries = rows(data / "queries.jsonl")
    with tempfile.TemporaryDirectory() as folder:
        workspace = init_workspace(Path(folder), Templates())
        workspace.settings_file.write_text("builtins: false\n")
        with Workbench(folder) as wb:
            names = install(wb, workspace.tools, json.loads((data / "tools.json").read_bytes()))
            model = wb.parts.embedder.id if wb.parts.embedder else "none"
            print(f"{len(names)} tools, {len(queries)} queries, embeddings: {model}")
            results = {"cold": measure(wb, queries, names)}
            for row in rows(data / "past.jsonl"):
                run = wb.execute([{"type": names[row["tool"]]}], goal=row["query"])
                assert run.status == "done", run.error
            results["warm"] = measure(wb, queries, names)
    for stage, figures in results.items():
        shown = "  ".join(f"{name} {value:.3f}" for name, value in figures.items())
        print(f"{stage}  {shown}  (target for recall_at_5: {TARGETS[stage]})")
    return int(any(results[stage]["recall_at_5"] < target for stage, target in TARGETS.items()))


if __name__ == "__main__":
    sys.exit(main())
