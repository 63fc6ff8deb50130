"""What tests in every folder share."""

import subprocess
import textwrap
import time

import yaml


def wait_until(condition, timeout=60):
    """The first true value of `condition()`. The timeout only ends a test that has failed."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def write_tool(parent, name, code=None, *, tests=None, body="Usage notes.", files=None, **header):
    """Writes the folder `parent/name`: a python tool if there is code, else an instruction."""
    folder = parent / name
    folder.mkdir(parents=True, exist_ok=True)
    kind = "python" if code else "instruction"
    header = {"name": name, "type": kind, "description": f"The {name} tool.", **header}
    for file, text in {"tool.py": code, "test_tool.py": tests, **(files or {})}.items():
        if text is not None:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(textwrap.dedent(text).lstrip("\n"))
    (folder / "Skill.md").write_text(f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n{body}\n")
    return folder


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
