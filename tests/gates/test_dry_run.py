"""A draft is called on a scratch copy of the work files, confined and offline."""

import pytest

from tests.support import write_tool
from workbench.gates.analysis import execution, offline

TOTAL = """from pathlib import Path

def number(line):
    return int(line)

def tool(path: str) -> int:
    lines = Path(path).read_text().split()
    Path(path).unlink()
    return sum(map(number, lines))
"""


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "good.txt").write_text("1\n2\n")
    (folder / "bad.txt").write_text("1\ntwo\n")
    return folder


@pytest.fixture
def dry_run(wb, tmp_path, work):
    def run(code, args, **options):
        options.setdefault("permissions", {"files": "write"})
        folder = write_tool(tmp_path / "draft", "total", code, **options)
        return wb.parts.gate_runner.dry_run(folder, "total", args, work)

    return run


def test_the_value_comes_from_a_copy_of_the_work_files(dry_run, work):
    result = dry_run(TOTAL, {"path": str(work / "good.txt")})
    assert (result.value, result.error, result.meaningful) == (3, None, True)
    assert (work / "good.txt").exists()


def test_an_exception_comes_with_the_tools_own_lines(dry_run):
    result = dry_run(TOTAL, {"path": "bad.txt"})
    assert result.meaningful
    assert "ValueError: invalid literal" in result.error
    assert result.error.splitlines()[-2:] == [
        "  tool.py, line 9: return sum(map(number, lines))",
        "  tool.py, line 4: return int(line)",
    ]


@pytest.mark.parametrize(
    ("code", "problem"), [(TOTAL, "'path' is missing"), ("def tool(:\n", "SyntaxError")]
)
def test_wrong_arguments_and_bad_syntax_are_errors(dry_run, code, problem):
    result = dry_run(code, {})
    assert problem in result.error
    assert result.meaningful


@pytest.mark.parametrize(
    ("options", "withheld"),
    [
        ({"permissions": {"network": True}}, "the network"),
        ({"permissions": {"env": ["TOKEN"]}}, "the secret TOKEN"),
        ({"permissions": {"model": True}}, "the model"),
        ({"dependencies": ["six"]}, "agreement to install six"),
    ],
)
def test_a_result_without_something_withheld_is_not_meaningful(dry_run, options, withheld):
    code = "def tool(ctx):\n    try:\n        return ctx.complete('hi')\n    except Exception:\n"
    result = dry_run(f"{code}        return 0\n", {}, **options)
    assert (result.meaningful, result.withheld) == (False, withheld)


def test_a_file_too_large_to_copy_is_not_the_drafts_fault(dry_run, monkeypatch):
    monkeypatch.setattr(execution, "MAX_BYTES", 5)
    assert not dry_run(TOTAL, {"path": "bad.txt"}).meaningful
    assert dry_run(TOTAL, {"path": "good.txt"}).meaningful


def test_a_call_that_never_ends_is_stopped(dry_run, monkeypatch):
    monkeypatch.setattr(offline, "DRY_RUN_SECONDS", 1)
    result = dry_run("import time\ndef tool():\n    time.sleep(600)\n", {})
    assert result.error == "total did not finish within 1 s."
