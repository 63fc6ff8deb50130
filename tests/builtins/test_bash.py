import socket

import pytest

from tests.builtins.calling import configure, refusal
from workbench import Workbench
from workbench.builtins.files.shell import find_denied
from workbench.sandbox.sandbox import probe

confined = pytest.mark.skipif(not probe()[0].confined, reason="needs kernel confinement")


@confined
def test_a_command_runs_in_its_users_folder(workspace):
    with Workbench(workspace, user="ada", watch=False) as wb:
        output = wb.call("bash", {"command": "echo hi > a.txt; cat - a.txt; echo note >&2"})
        assert output == {"stdout": "hi\n", "stderr": "note\n"}
        assert (workspace / "work/ada/default/a.txt").read_text() == "hi\n"
        failure = refusal(wb, "bash", command="echo so far; echo broke >&2; exit 3")
        assert failure.endswith("exit status 3.\nstdout:\nso far\nstderr:\nbroke")


@confined
def test_a_command_cannot_get_round_review_or_see_secrets(wb, workspace, monkeypatch):
    monkeypatch.setenv("LEDGER_TOKEN", "hush")
    (workspace / ".env").write_text("OTHER=hush")
    (workspace / ".workbench/memory/core").mkdir(parents=True)
    for command in (
        "mkdir ../src/tools/planted",
        "echo x >> ../workbench.yaml",
        "echo x > ../.workbench/memory/core/rules.md",
        "cat ../.env",
    ):
        assert "Permission denied" in refusal(wb, "bash", command=command)
    assert "hush" not in wb.call("bash", {"command": "env"})["stdout"]


@confined
@pytest.mark.parametrize("network", [None, True])
def test_the_network_is_off_unless_the_settings_allow_it(wb, workspace, network):
    if network:
        configure(workspace, files={"network": True})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f"echo hi > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        if not network:
            assert "socket" in refusal(wb, "bash", command=command)
            return
        wb.call("bash", {"command": command})
        with listener.accept()[0] as peer:
            assert peer.recv(9) == b"hi\n"


@confined
def test_a_command_is_killed_at_the_timeout(wb, workspace):
    configure(workspace, files={"timeout_seconds": 0.5})
    assert "timed out after 0.5 s" in refusal(wb, "bash", command="sleep 600 & sleep 600")


@confined
def test_denied_commands_do_not_run(wb, workspace):
    wb.call("write", {"path": "a.txt", "content": ""})
    assert "'rm' is denied" in refusal(wb, "bash", command="touch b.txt && rm a.txt")
    assert "rm is denied" in refusal(wb, "bash", command="x=r; ${x}m a.txt; true")
    assert wb.call("ls") == ["a.txt"]


@confined
def test_the_settings_replace_the_denied_commands(wb, workspace):
    configure(workspace, files={"denied_commands": ["cp"]})
    wb.call("bash", {"command": "touch a.txt; rm a.txt"})
    assert "'cp' is denied" in refusal(wb, "bash", command="cp a b")


def test_bad_commands(wb):
    assert "empty" in refusal(wb, "bash", command=" ")
    assert "broken character" in refusal(wb, "bash", command="echo \ud800")
    assert "100,000 bytes" in refusal(wb, "bash", command="echo " + "a" * 100_000)


@pytest.mark.parametrize(
    "script",
    [
        "rm a",
        "/bin/rm a",
        "ls;rm a",
        "ls\nrm a",
        "ls # it's fine\nrm a",
        "'r'\"m\" a",
        "\\rm a",
        "A=1 2>err rm a",
        "if true; then rm a; fi",
        "(cd b && { rm a; })",
        "echo $(rm a)",
        'echo "it is `rm a`"',
        "ls | xargs -n 1 rm",
        "env A=1 timeout 5s rm a",
        "find . -exec rm {} +",
        "bash -lc 'ls; rm a'",
        "eval 'rm a'",
        "cat <<END\ntext\nEND\nrm a",
        "git push origin",
    ],
)
def test_a_denied_command_is_found_wherever_it_would_run(script):
    assert find_denied(script, ["rm", "git push"])


@pytest.mark.parametrize(
    "script",
    [
        "echo rm",
        "grep 'a; rm b' form.txt",
        "echo '$(rm a)'",
        "rmdir a",
        "ls > rm",
        "ls # rm a; rm b",
        "cat > a.txt <<'END'\nrm is a command\nEND",
        "command -v rm",
        "git status",
        "echo 'unclosed",
    ],
)
def test_a_mere_mention_is_not_denied(script):
    assert find_denied(script, ["rm", "git push"]) is None
