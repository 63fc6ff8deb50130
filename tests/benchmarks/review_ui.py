"""How the review UI responds with a long queue: python -m tests.benchmarks.review_ui"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from tests.support import write_tool
from tests.tui import scene
from tests.tui.driver import Driver
from workbench import Workbench
from workbench.ledger.setup import init_workspace
from workbench.tui.app import ReviewApp
from workbench.workspace.templates import Templates


def fill(root, count):
    """Python tools, staged by hand. Gating takes a second, so only every tenth is gated."""
    with Workbench(root, watch=False) as workbench:
        for number in range(count):
            code = f"{scene.TOTAL}    # Variant {number}.\n"
            header = {"permissions": {"files": "read"}, "tests": scene.TOTAL_TESTS}
            folder = write_tool(workbench.parts.workspace.staging, f"t{number:03}", code, **header)
            if number % 10 == 0:
                workbench.stage(folder)


async def until(condition):
    began = time.perf_counter()
    while not condition():
        await asyncio.sleep(0.001)
    return time.perf_counter() - began


async def measure(root, moves):
    with Workbench(root, watch=False) as workbench:
        began, app = time.perf_counter(), ReviewApp(workbench)
        async with app.run_test(size=(160, 50)) as pilot:
            ui, pane = Driver(pilot), app.pane
            await until(lambda: pane.shown)
            print(f"{len(pane.items)} proposals: first page in {time.perf_counter() - began:.2f} s")
            times = []
            for key in ("j", "k") * (moves // 2) if len(pane.items) <= moves else "j" * moves:
                was = pane.shown
                ui.type_ahead(key)
                times.append(await until(lambda was=was: pane.shown not in (was, None)))
                await asyncio.sleep(0.05)
            report("key to the next page", times)
            cpu, stalls = time.process_time(), []
            for _ in range(1000):
                began = time.perf_counter()
                await asyncio.sleep(0.01)
                stalls.append(time.perf_counter() - began - 0.01)
            report("event loop delay at rest", stalls)
            print(f"CPU at rest: {(time.process_time() - cpu) / (10 + sum(stalls)):.0%}")


def report(what, seconds):
    median, p95 = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
    print(
        f"{what}: median {median * 1e3:.0f}, p95 {p95 * 1e3:.0f}, max {max(seconds) * 1e3:.0f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proposals", type=int, default=500)
    parser.add_argument("--workspace", type=Path, help="made if missing, and kept for another time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = options.workspace or Path(folder, "workspace")
        if not root.exists():
            init_workspace(root, Templates(), own_repository=True)
            fill(root, options.proposals)
        asyncio.run(measure(root, moves=100))


if __name__ == "__main__":
    main()
