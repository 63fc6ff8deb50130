"""Limits, and the end of a tool's children. Every loop here is bounded."""

import pytest

from tests.sandbox.processes import DAEMON, alive
from workbench.errors import ToolError
from workbench.workspace.permissions import Permissions

pytestmark = pytest.mark.usefixtures("confined")


@pytest.mark.parametrize(
    ("setting", "low", "statement"),
    [
        ("memory_mb", 100, "bytearray(150 << 20)"),
        ("file_mb", 1, "tempfile.TemporaryFile().write(bytes(2 << 20))"),
        ("processes", 4, "[subprocess.Popen(['sleep', '60']) for _ in range(6)]"),
        ("processes", 4, "[os.fork() or os._exit(0) for _ in range(9)] and os.system('sleep .1')"),
        ("threads", 4, "[threading.Timer(60, int).start() for _ in range(6)]"),
    ],
)
def test_a_limit_stops_the_tool_until_it_is_raised(
    sandbox, sandbox_with, program, files, setting, low, statement
):
    tool = program(f"import os, subprocess, tempfile, threading\ndef tool():\n  {statement}")
    with pytest.raises(ToolError, match=f"sandbox.{setting}"):
        sandbox_with(**{setting: low}).call(tool, {}, files=files)
    assert sandbox.call(tool, {}, files=files) is None


def test_processes_that_have_ended_do_not_count(sandbox_with, program, files):
    tool = program("import os\ndef tool(): return sum(os.system('true | true') for _ in range(9))")
    assert sandbox_with(processes=5).call(tool, {}, files=files) == 0


def test_memory_is_counted_over_all_children(sandbox_with, program, files):
    code = """
        import os, signal

        def tool():
            os.fork()
            os.fork()
            held = b"x" * (40 << 20)
            signal.pause()
    """
    with pytest.raises(ToolError, match="used more than 100 MB"):
        sandbox_with(memory_mb=100).call(program(code), {}, files=files)


@pytest.mark.parametrize("ending", ["pass", "1 / 0", "os._exit(1)", "signal.pause()"])
def test_a_daemon_does_not_outlive_the_call(sandbox, program, files, ending):
    tool = program(f"{DAEMON}    {ending}\n", files="write")
    try:
        hangs = "pause" in ending
        sandbox.call(tool, {}, files=files, cancelled=lambda: hangs and (files / "pid").exists())
    except ToolError:
        assert ending != "pass"
    assert not alive(int((files / "pid").read_text()))


def test_a_tool_that_waits_for_its_children_stays_warm(call, program):
    tool = program("import os\ndef tool(): os.system('true'); return os.getpid()")
    assert call(tool) == call(tool)


def test_a_command_reports_how_it_ended(sandbox_with, files):
    sandbox = sandbox_with(output_mb=0.1)

    def run(*argv, timeout=60):
        return sandbox.command(argv, Permissions(), files=files, timeout=timeout)

    done = run("sh", "-c", "echo out; echo err >&2; exit 4")
    assert (done.status, done.stdout, done.stderr, done.timed_out) == (4, "out\n", "err\n", False)
    assert run("sleep", "60", timeout=0.1).timed_out
    assert run("no-such-program").status == 127
    flood = run("yes")
    assert flood.status < 0
    assert "sandbox.output_mb" in flood.stderr
    assert not alive(int(run("sh", "-c", "setsid sleep 60 & echo $!").stdout))
