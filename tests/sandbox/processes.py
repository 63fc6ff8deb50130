"""Looks at processes that a test started."""

import os
from pathlib import Path


def alive(pid):
    """False for a zombie too, which a container's first process may never collect."""
    try:
        os.kill(pid, 0)
        return not Path("/proc").is_dir() or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False


DAEMON = """
import os, signal, time

def tool():
    if not os.fork():
        os.setsid()
        if not os.fork():
            with open("part", "w") as file:
                file.write(str(os.getpid()))
            os.rename("part", "pid")
            time.sleep(90)
        os._exit(0)
    while not os.path.exists("pid"):
        time.sleep(0.01)
"""
"""A tool, still open at its end, that leaves a child in a new session and its id in `pid`."""
