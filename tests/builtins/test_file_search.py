import os

import pytest

from tests.builtins.calling import configure, refusal


@pytest.fixture(autouse=True)
def work(workspace, tmp_path):
    work = workspace / "work"
    files = {
        "a.csv": b"id,name\r\n1,Ada\r\n",
        ".hidden": b"",
        "src/main.py": b"import os\nprint('ada')\n",
        "src/deep/wide.txt": "Ada née Byron\n".encode("utf-16"),
        "src/deep/image.png": b"\x89PNG\0\0Ada",
        "src/.git/config": b"Ada",
        "../../outside/secret.csv": b"Ada",
    }
    work.mkdir(exist_ok=True)
    for name, content in files.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_bytes(content)
    (work / "out").symlink_to(tmp_path / "outside")
    (work / "out.csv").symlink_to(tmp_path / "outside/secret.csv")
    (work / "self").symlink_to(".")
    os.mkfifo(work / "pipe")
    return work


def hits(wb, pattern, **args):
    return [(hit["path"], hit["line"]) for hit in wb.call("grep", {"pattern": pattern, **args})]


def test_ls_names_one_folder(wb):
    assert wb.call("ls") == [".hidden", "a.csv", "out", "out.csv", "pipe", "self/", "src/"]
    assert wb.call("ls", {"path": "src"}) == [".git/", "deep/", "main.py"]
    assert "not a folder" in refusal(wb, "ls", path="a.csv")
    assert "does not exist" in refusal(wb, "ls", path="none")


def test_a_name_that_is_not_utf_8_does_not_break_a_listing(cli, work):
    (work / "odd").mkdir()
    try:
        (work / "odd" / os.fsdecode(b"caf\xe9")).touch()
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    assert cli("call", "ls", "--args", '{"path": "odd"}', "--json").json["value"] == ["caf\\xe9"]


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("*.csv", ".", ["a.csv"]),
        ("**/*.csv", ".", ["a.csv"]),
        ("**/*.{py,txt}", ".", ["src/deep/wide.txt", "src/main.py"]),
        ("*/m??n.[op]y", ".", ["src/main.py"]),
        ("src/deep/**", ".", ["src/deep/image.png", "src/deep/wide.txt"]),
        ("*.py", "src", ["src/main.py"]),
        ("*/", ".", ["self/", "src/"]),
        ("**/config", ".", []),
        ("**/.git/config", ".", ["src/.git/config"]),
        ("out/*", ".", []),
        ("**/" * 200 + "*a" * 100 + "b", ".", []),
    ],
    ids=lambda value: str(value)[:20],
)
def test_glob(wb, pattern, path, found):
    assert wb.call("glob", {"pattern": pattern, "path": path}) == found


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("../*", "'..'"),
        ("{..,a}/*", "'..'"),
        ("/*", "absolute"),
        ("", "Give a"),
        ("{a,b}" * 30, "braces"),
    ],
    ids=lambda value: value[:10],
)
def test_bad_globs(wb, pattern, reason):
    assert reason in refusal(wb, "glob", pattern=pattern)


def test_grep_reads_text_in_any_encoding_and_passes_over_the_rest(wb):
    assert wb.call("grep", {"pattern": "Ada"}) == [
        {"path": "a.csv", "line": 2, "text": "1,Ada"},
        {"path": "src/deep/wide.txt", "line": 1, "text": "Ada née Byron"},
    ]
    assert hits(wb, r"^\d,\w+$") == [("a.csv", 2)]
    assert hits(wb, "ADA", ignore_case=True, include="*.py") == [("src/main.py", 2)]
    assert hits(wb, "née", path="src", include="deep/*") == [("src/deep/wide.txt", 1)]
    assert hits(wb, "os", path="src/main.py") == [("src/main.py", 1)]
    assert hits(wb, "nowhere") == []


def test_grep_reads_past_a_damaged_byte(wb, work):
    (work / "a.log").write_bytes("café\n".encode() + b"\xff needle\n")
    assert hits(wb, "needle") == [("a.log", 2)]


def test_grep_names_a_guessed_encoding(wb, work):
    (work / "towns.txt").write_bytes("Kraków\nŁódź\n".encode("cp1250"))
    [hit] = wb.call("grep", {"pattern": "Łódź"})
    assert (hit["line"], "Windows-1250" in hit["note"]) == (2, True)


@pytest.mark.parametrize("pattern", ["/{id}", "s/{i", "x{e}", r"\{id\}", "[{]id", r"l{2}\N{SPACE}"])
def test_braces_mean_what_they_do_in_python(wb, work, pattern):
    (work / "routes.txt").write_text("all /users/{id} x{e}\nother\n")
    assert hits(wb, pattern, path="routes.txt") == [("routes.txt", 1)]


def test_grep_shows_a_long_line_around_its_match(wb, work):
    (work / "long.txt").write_text("x" * 9000 + "needle" + "y" * 9000)
    [hit] = wb.call("grep", {"pattern": "needle"})
    assert "xneedley" in hit["text"]
    assert len(hit["text"]) == 502


def test_grep_says_which_files_were_too_large(wb, workspace, work):
    configure(workspace, files={"max_file_size_bytes": 100})
    (work / "big.txt").write_text("needle" * 100)
    [unread] = wb.call("grep", {"pattern": "needle"})
    assert (unread["path"], unread["line"]) == ("big.txt", 0)
    assert "Not searched: 'big.txt'" in unread["text"]


@pytest.mark.parametrize(
    "pattern", ["(", "*a", "a{99999999999}", "(" * 5000, "", "(a{9999}){9999}"], ids=len
)
def test_bad_expressions(wb, pattern):
    assert "The pattern is" in refusal(wb, "grep", pattern=pattern)


def test_an_expression_that_would_never_end_times_out(wb, workspace, work):
    configure(workspace, files={"timeout_seconds": 0.5})
    (work / "slow.txt").write_text("a" * 100 + "!")
    assert "timed out after 0.5 s" in refusal(wb, "grep", pattern="(a|aa)+$")


def test_too_many_results_are_an_error_and_not_a_cut_list(wb, workspace):
    configure(workspace, files={"max_results": 2})
    assert len(wb.call("ls", {"path": "src/deep"})) == 2
    assert "over 2 results" in refusal(wb, "ls")
    assert "over 2 results" in refusal(wb, "glob", pattern="**")
    assert "over 2 results" in refusal(wb, "grep", pattern=".")
