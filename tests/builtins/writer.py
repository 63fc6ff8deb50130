"""Calls one tool over and over, for tests of concurrent writers and of kills."""

import json
import os
import signal
import sys

from workbench import Workbench
from workbench.workspace.database import Database


def die_after(step):
    """Is killed once the new content is written, and before it has taken the old one's place."""
    execute = Database.execute

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def execute_and_die(self, sql, *values):
        rows = execute(self, sql, *values)
        return die() if sql.startswith(f"INSERT INTO {step}") else rows

    if step == "fsync":
        os.fsync = die
    elif step:
        Database.execute = execute_and_die


if __name__ == "__main__":
    workspace, tool, args, rounds, step = sys.argv[1:]
    with Workbench(workspace, watch=False) as wb:
        wb.tools()
        die_after(step)
        for number in range(int(rounds)):
            wb.call(tool, json.loads(args.replace("#", str(number))))
            print(number, flush=True)
