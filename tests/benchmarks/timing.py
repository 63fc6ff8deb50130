"""What the speed benchmarks share."""

import statistics
import tempfile
import time
from contextlib import contextmanager

from tests.support import write_tool
from workbench import Workbench


@contextmanager
def scratch_workspace(tools=0):
    """A workspace with `tools` small Python tools, named tool-0 and so on."""
    with tempfile.TemporaryDirectory() as folder:
        with Workbench.init(folder) as wb:
            root = wb.root
        for number in range(tools):
            write_tool(root / "src/tools", f"tool-{number}", returning(number))
        yield root


def returning(value):
    return f"def tool() -> int:\n    return {value}\n"


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(cases, rounds):
    """The median time of each case. They take turns, so that noise falls on all alike."""
    times = {name: [] for name in cases}
    for _ in range(rounds + 1):
        for name, work in cases.items():
            times[name].append(seconds(work))
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def compare(label, ours, peer, theirs, target):
    ratio = ours / theirs
    verdict = "met" if ratio <= target else "MISSED"
    print(
        f"{label}: {ours * 1000:.3f} ms; {peer}: {theirs * 1000:.3f} ms; "
        f"{ratio:.2f}x, target {target}x, {verdict}"
    )
