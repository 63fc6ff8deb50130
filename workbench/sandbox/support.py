"""Finds out whether this machine can confine code."""

import errno
import os
import sys

from workbench.sandbox._confined import kernel, landlock, seccomp
from workbench.sandbox.program import Support


def probe() -> tuple[Support, int]:
    """The answer, and the version of Landlock to use: 0 if code cannot be confined."""
    if not kernel.numbers():
        system = f"{sys.platform} on {os.uname().machine}"
        return Support(False, f"confinement needs Linux on x86_64 or aarch64, not {system}"), 0
    try:
        version = landlock.version()
    except OSError as error:
        reason = (
            "Landlock is switched off; add it to the kernel's lsm= list"
            if error.errno == errno.EOPNOTSUPP
            else "Landlock is missing; it needs Linux 5.13 or later, and a container that allows it"
        )
        return Support(False, reason), 0
    try:
        seccomp.probe()
    except OSError as error:
        return Support(False, f"seccomp filters are not available ({error.strerror})"), 0
    return Support(True, f"Landlock (ABI {version}) and seccomp"), version
