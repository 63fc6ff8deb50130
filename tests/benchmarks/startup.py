"""`workbench --help`, and `workbench tools` with 1,000 tools, beside `llm --help`.

python -m tests.benchmarks.startup
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.benchmarks.timing import compare, medians, scratch_workspace, seconds


def main():
    def command(name, *arguments):
        # Both sides may keep bytecode, as an installed program does.
        variables = {
            **os.environ,
            "PYTHONDONTWRITEBYTECODE": "",
            "LLM_USER_PATH": str(root / "llm"),
        }
        argv = [Path(sys.executable).with_name(name), *arguments]
        return partial(
            subprocess.run, argv, cwd=root, env=variables, check=True, capture_output=True
        )

    with scratch_workspace(1000) as root:
        cases = {
            "llm": command("llm", "--help"),
            "help": command("workbench", "--help"),
            "tools": command("workbench", "tools"),
        }
        first = seconds(cases["tools"])
        assert b"tool-999" in cases["tools"]().stdout
        times = medians(cases, rounds=15)
    compare("workbench --help", times["help"], "llm --help", times["llm"], 0.2)
    compare("workbench tools", times["tools"], "llm --help", times["llm"], 0.5)
    print(f"The first listing, which reads every folder: {first * 1000:.0f} ms")


if __name__ == "__main__":
    main()
