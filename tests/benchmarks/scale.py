"""10,000 tools, 5,000 commits and 100,000 recorded calls, beside a tenth of each. Linux only.

python -m tests.benchmarks.scale
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.ledger import promote_many
from tests.benchmarks.timing import returning, scratch_workspace
from tests.support import git, write_tool
from workbench import Workbench

CALLED_TOOLS = 100
IDLE_SECONDS = 60
COMMANDS = {
    "tools, first time": ["tools"],
    "tools": ["tools"],
    "tools QUERY": ["tools", "rule 7"],
    "call": ["call", "code-1"],
    "log": ["log"],
    "log NAME": ["log", "tool-7"],
    "verify": ["verify"],
}


def fill(root, tools):
    """Half of the tools are approved, one commit each; the others are Python tools."""
    git(root, "config", "gc.auto", "0")
    promote_many(root, tools // 2)
    for number in range(tools // 2):
        write_tool(root / "src/tools", f"code-{number}", returning(number))
    with Workbench(root) as wb:
        for number in range(CALLED_TOOLS):
            for _ in range(tools * 10 // CALLED_TOOLS):
                wb.call(f"code-{number}")
        assert len(wb.parts.calls.recent(limit=10**6)) == tools * 10


def measure(root, arguments):
    """Seconds, and the peak memory in MB. The child reports its own, unmixed with ours."""
    code = (
        "import sys; from workbench.cli.app import main; status = main(sys.argv[1:]);"
        "print(status, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    variables = {**os.environ, "WORKBENCH_EMBEDDING_MODEL": "none"}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code, "-C", root, *arguments], env=variables, capture_output=True
    )
    status, kilobytes = map(int, done.stdout.split()[-2:])
    # verify has the unapproved half to report.
    assert status == (arguments == ["verify"]), done.stderr
    return time.perf_counter() - start, kilobytes / 1024


def idle(root):
    with Workbench(root) as wb:
        wb.parts.catalog.subscribe(lambda _: None)
        for number in range(CALLED_TOOLS):
            wb.call(f"code-{number}")
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        share = (time.process_time() - before) / IDLE_SECONDS
        print(f"Idle watcher: {share:.2%} of a core over {IDLE_SECONDS} s")
        print(f"Processes left by calls to {CALLED_TOOLS} tools: {descendants(os.getpid())}")


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return sum(1 + descendants(child) for each in lists for child in each.read_text().split())


def main():
    results = []
    for tools in (1000, 10_000):
        with scratch_workspace() as root:
            fill(root, tools)
            results.append({name: measure(root, each) for name, each in COMMANDS.items()})
            if tools == 10_000:
                idle(root)
    for name in COMMANDS:
        (small_s, small_mb), (large_s, large_mb) = (each[name] for each in results)
        print(
            f"{name:<20}{small_s:6.2f} s ->{large_s:6.2f} s ({large_s / small_s:4.1f}x)"
            f"{small_mb:6.0f} MB ->{large_mb:4.0f} MB ({large_mb / small_mb:3.1f}x)"
        )


if __name__ == "__main__":
    main()
