"""From saving a tool to its new value, and changes missed, beside Strands' directory reload.

python -m tests.benchmarks.reload
"""

import contextlib
import logging
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.timing import compare, returning, scratch_workspace, seconds
from tests.support import write_tool
from workbench import ToolError, Workbench

SAVES = 200
CHANGES = 500
PATIENCE = 1.0
"""Seconds after which a change counts as missed."""
KINDS = ("edit in place", "save by rename", "move in", "delete")


def p95(times):
    return statistics.quantiles(times, n=20)[-1]


def save_to_callable(tools):
    def save_and_call(value):
        (root / "src/tools/tool-0/tool.py").write_text(returning(value))
        assert wb.call("tool-0") == value

    with scratch_workspace(tools) as root, Workbench(root) as wb:
        wb.parts.catalog.subscribe(lambda _: None)
        wb.call("tool-0")
        return p95([seconds(lambda n=n: save_and_call(n)) for n in range(1, SAVES + 1)])


class Ours:
    """A change is seen when the watcher has announced it unasked, and a call then shows it."""

    def __init__(self, wb):
        self._wb, self._tools = wb, wb.root / "src/tools"
        self._announced = set()
        wb.parts.catalog.subscribe(self._announced.add)

    def change(self, kind, name, value):
        self._announced.discard(name)
        folder, aside = self._tools / name, self._wb.root / "aside"
        if kind == "delete":
            shutil.rmtree(folder)
        elif kind == "move in":
            write_tool(aside, name, returning(value)).rename(folder)
        else:
            save(folder / "tool.py", returning(value), by_rename=kind == "save by rename")

    def shows(self, name, value):
        if name not in self._announced:
            return False
        try:
            return self._wb.call(name) == value
        except ToolError:
            return value is None


class Strands:
    def __init__(self, folder):
        from strands.tools.registry import ToolRegistry
        from strands.tools.watcher import ToolWatcher

        self._tools = folder / "tools"
        self._tools.mkdir()
        self._registry = ToolRegistry()
        self._registry.initialize_tools(load_tools_from_directory=True)
        self._watcher = ToolWatcher(self._registry)

    def change(self, kind, name, value):
        file = self._tools / f"{name}.py"
        code = (
            f'from strands import tool\n@tool\ndef {name}():\n    "A tool."\n    return {value}\n'
        )
        if kind == "delete":
            file.unlink()
        elif kind == "move in":
            (self._tools.parent / file.name).write_text(code)
            (self._tools.parent / file.name).rename(file)
        else:
            save(file, code, by_rename=kind == "save by rename")

    def shows(self, name, value):
        tool = self._registry.get_all_tools_config().get(name) and self._registry.registry.get(name)
        return (tool() if tool else None) == value


def save(file, text, *, by_rename):
    target = file.with_name(f".{file.name}.tmp") if by_rename else file
    target.write_text(text)
    target.rename(file)


def misses(product):
    """The same seeded changes for each product. Values have one length, so sizes never change."""
    chance, present, missed = random.Random(1), set(), Counter()
    for value in range(1000, 1000 + CHANGES):
        name = f"t{chance.randrange(20)}"
        kind = chance.choice([k for k in KINDS if k != "move in"]) if name in present else "move in"
        present.discard(name) if kind == "delete" else present.add(name)
        product.change(kind, name, value)
        deadline = time.monotonic() + PATIENCE
        while not product.shows(name, None if kind == "delete" else value):
            if time.monotonic() > deadline:
                missed[kind] += 1
                break
            time.sleep(0.002)
    return f"{missed.total()} of {CHANGES} changes missed {dict(missed) or ''}"


def main():
    few, many = save_to_callable(10), save_to_callable(1000)
    bare = [sys.executable, "-c", "pass"]
    python = statistics.median(seconds(lambda: subprocess.run(bare, check=True)) for _ in range(50))
    compare("Save to callable, p95, 1,000 tools", many, "10 tools", few, 2)
    compare("Save to callable, p95, 1,000 tools", many, "a bare Python start", python, 5)
    with scratch_workspace(1000) as root, Workbench(root) as wb:
        print("Workbench:", misses(Ours(wb)), flush=True)
    logging.getLogger("strands").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print("Strands:", misses(Strands(Path(folder))))


if __name__ == "__main__":
    main()
