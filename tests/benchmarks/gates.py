"""All gates on a small tool, beside plain `ruff check` plus `pytest` on the same folder.

python -m tests.benchmarks.gates
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ruff import find_ruff_bin

from tests.support import write_tool
from workbench import Workbench
from workbench.ledger.setup import init_workspace
from workbench.workspace.templates import Templates

CODE = """
    import csv


    def tool(path: str, column: str = "amount") -> float:
        with open(path, newline="") as file:
            return sum(float(row[column]) for row in csv.DictReader(file))
"""
TESTS = """
    from tool import tool


    def test_sums(tmp_path):
        (tmp_path / "a.csv").write_text("amount\\n1\\n2.5\\n")
        assert tool(str(tmp_path / "a.csv")) == 3.5
"""


def measure(root, rounds):
    workspace = init_workspace(root / "workspace", Templates()).root
    folder = write_tool(root, "csv-total", CODE, tests=TESTS, permissions={"files": "read"})
    # Plugins that happen to be installed would slow the baseline down.
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def run(*command):
        subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)

    def plain():
        run(find_ruff_bin(), "check", "--no-cache", ".")
        run(sys.executable, "-m", "pytest", "-q")

    def gates(wb):
        assert wb.parts.intake.check(folder).passed

    def opened():
        with Workbench(workspace, watch=False) as fresh:
            gates(fresh)

    with Workbench(workspace, watch=False) as warm:
        warm.stage(folder)
        cases = {
            "ruff check + pytest": plain,
            "gates, workbench already open": lambda: gates(warm),
            "gates, workbench newly opened": opened,
            "workbench gate, a new process": lambda: run(
                sys.executable, "-m", "workbench", "-C", workspace, "gate", "csv-total"
            ),
        }
        times = {name: [] for name in cases}
        for _ in range(rounds + 1):
            for name, case in cases.items():
                start = time.perf_counter()
                case()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    with tempfile.TemporaryDirectory() as root:
        medians = measure(Path(root), parser.parse_args().rounds)
    for name, seconds in medians.items():
        print(f"{name:32} {seconds:6.2f} s  {seconds / medians['ruff check + pytest']:4.1f}x")


if __name__ == "__main__":
    main()
