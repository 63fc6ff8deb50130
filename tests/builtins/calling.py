"""Calls built-in tools as a user would: through a workspace, its settings and its catalog."""

import json
import subprocess
import sys

import pytest
import yaml

from workbench.errors import ToolError


def configure(workspace, **groups):
    """Adds to `capabilities` in the settings. Call it before the workbench's first use."""
    file = workspace / "workbench.yaml"
    settings = yaml.safe_load(file.read_text()) or {}
    capabilities = settings.setdefault("capabilities", {})
    for name, group in groups.items():
        merged = isinstance(group, dict) and name in capabilities
        capabilities[name] = {**capabilities[name], **group} if merged else group
    file.write_text(yaml.safe_dump(settings))


def refusal(wb, tool, **args):
    """The message with which a call fails."""
    with pytest.raises(ToolError) as caught:
        wb.call(tool, args)
    cause = caught.value.__cause__
    assert not str(caught.value).startswith(f"{tool} failed:"), f"not anticipated: {cause!r}"
    return str(caught.value)


def writer(workspace, tool, args, *, rounds=1, die_at=""):
    """A process that makes calls, with `#` as the round, and prints each one that returns."""
    argv = [workspace, tool, json.dumps(args), str(rounds), die_at]
    return subprocess.Popen(
        [sys.executable, "-m", "tests.builtins.writer", *argv],
        cwd=__file__.rpartition("/tests/")[0],
        stdout=subprocess.PIPE,
        text=True,
    )


def acknowledged(process):
    return [int(line) for line in process.communicate(timeout=300)[0].split()]
