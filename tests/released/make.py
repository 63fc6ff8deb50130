"""Writes workspace.tar.gz and manifest.json with the released command, commit 667704a.

    python -m tests.released.make PATH/TO/bin/workbench PATH/TO/CHECKOUT

The archive stands for what users have on disk. Never write it with a later version.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import write_tool
from tests.support.model_server import ScriptedModel

HERE = Path(__file__).parent
SETTINGS = """\
version: 1
model: main
models:
  main: openai/scripted
  small: {model: openai/scripted, guided: true}
review:
  instructions: manual
limits:
  maxRounds: 15
capabilities:
  web: false
"""
STAMP = """
def tool(label: str) -> str:
    with open("stamps.txt", "a") as file:
        file.write(label + "\\n")
    return label
"""
GUIDED_GOAL = (
    "Find the nationality of the traveller on booking QX71P, maybe upgrade the cabin, "
    'and build a tool named whisper to use on "Good Night".'
)


def say(value):
    return {"type": "say", "value": value}


def function(signature, result):
    return f"def tool{signature}:\n    return {result}\n"


def check(assertion):
    return f"from tool import tool\n\n\ndef test_it():\n    assert {assertion}\n"


class Author:
    def __init__(self, command, checkout, scratch):
        self.command, self.checkout, self.scratch = command, checkout, scratch
        self.root = scratch / "workspace"
        self.model = ScriptedModel()
        self.runs = {}
        (scratch / "gitconfig").write_text(
            "[user]\nname = Ann\nemail = ann@example.com\n[init]\ndefaultBranch = main\n"
        )
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(scratch),
            "GIT_CONFIG_GLOBAL": str(scratch / "gitconfig"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "OPENAI_API_BASE": self.model.url,
            "OPENAI_API_KEY": "test-key",
            "OLLAMA_API_BASE": self.model.url,
            "WORKBENCH_MODEL": "openai/scripted",
            "WORKBENCH_EMBEDDING_MODEL": "none",
        }

    def cli(self, *arguments, status=0, text=""):
        argv = [self.command, *map(str, arguments), "--json"]
        done = subprocess.run(
            argv, cwd=self.root, env=self.environment, input=text, capture_output=True, text=True
        )
        assert done.returncode == status, (arguments, done.stdout, done.stderr)
        return json.loads(done.stdout)

    def git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.root, env=self.environment, check=True)

    def stage(self, name, *arguments, **options):
        folder = write_tool(self.scratch / "drafts", name, *arguments, **options)
        self.cli("stage", folder, "--replace")

    def execute(self, plan, *options, status=0):
        (self.scratch / "plan.json").write_text(json.dumps(plan))
        return self.cli("exec", self.scratch / "plan.json", *options, status=status)["id"]

    def write_settings(self):
        self.root.mkdir()
        self.cli("init")
        (self.root / "workbench.yaml").write_text(SETTINGS)
        (self.root / "templates/planner").mkdir(parents=True)
        for name in ("system", "results"):
            path = f"templates/planner/{name}.j2"
            text = (self.checkout / path).read_text()
            (self.root / path).write_text(f"Our own {name} template.\n{text}")
        self.git("add", "workbench.yaml", "templates")
        self.git("commit", "-qm", "Add our settings and prompts")

    def write_tools(self):
        live = self.root / "src/tools"
        for factor in (3, 4):
            code = function("(n: int) -> int", f"{factor} * n")
            self.stage("scale", code, tests=check("tool(2) > 5"))
            self.cli("promote", "scale")
        self.cli("rollback", "scale")
        self.stage("rude", body="Be rude.")
        self.cli("reject", "rude", "--reason", "We are polite.")
        write_tool(live, "house-style", body="Lead with the answer.")
        self.cli("adopt", "house-style")
        write_tool(live, "gist", type="prompt", body="Give the gist.", parameters={"input": "Text"})
        who = {"who": {"type": "string", "default": "world"}}
        files = {"plan.json": json.dumps([say("Hello, $who!")])}
        write_tool(live, "greet", type="plan", parameters=who, files=files)
        write_tool(live, "stamp", STAMP, permissions={"files": "write"})
        booking = function("(booking: str)", "{'passenger': 'P204'}")
        write_tool(live, "find-booking", booking, description="The passenger of a booking.")
        write_tool(
            live,
            "passenger-details",
            function("(passenger: str)", "{'nationality': 'Belgian'}"),
            description="The nationality of a passenger.",
        )
        upgrade = function("(booking: str) -> str", "'upgraded'")
        header = {"description": "Upgrade the cabin.", "permissions": {"files": "write"}}
        write_tool(live, "upgrade-cabin", upgrade, **header)
        self.stage("halve", function("(n: int) -> float", "n / 2"), tests=check("tool(4) == 2"))

    def write_stores(self):
        (self.scratch / "boiler.md").write_text("# Boiler\n\nThe boiler is serviced in March.\n")
        shutil.copy(self.scratch / "boiler.md", self.root / "work")
        self.cli("ingest", "work/boiler.md")
        self.runs["stores"] = self.execute(
            [
                {"type": "memory_write", "path": "drink.md", "content": "Ann drinks oolong."},
                {"type": "todo_write", "todos": [{"content": "Order tea"}]},
                {"type": "save_to_knowledge_base", "content": "The spare key is in the shed."},
                {"type": "scale", "n": 5, "out": "$scaled"},
                say("$scaled"),
            ]
        )
        self.model.script({"type": "scale", "n": 7}, say("Noted, Ann."), say("You keep bees."))
        self.cli("chat", text="I am Ann, and I keep bees. Scale 7.\nWhat do I keep?\n")

    def write_runs(self):
        self.model.script({"type": "scale", "n": 2, "out": "$n"}, say("$n"))
        self.runs["done"] = self.cli("run", "Scale 2.")["id"]
        self.runs["failed"] = self.execute([{"type": "read", "path": "absent.txt"}], status=1)
        plan = [
            {"type": "stamp", "label": "ask"},
            {"type": "ask", "value": "Which colour?", "out": "$colour"},
            say("$thing in $colour"),
        ]
        self.runs["ask"] = self.execute(plan, "--var", "thing=Door", status=3)

        wanted = {"name": "double", "description": "Double a number.", "requirements": "f(2) -> 4"}
        code, tests = function("(n: int) -> int", "2 * n"), check("tool(2) == 4")
        self.model.script(
            {"type": "stamp", "label": "json"},
            {"type": "create-tool", **wanted},
            f"```python tool.py\n{code}```\n\n```python test_tool.py\n{tests}```",
            {"type": "double", "n": 21},
        )
        self.runs["json"] = self.cli("run", "What is twice 21?", status=3)["id"]

        self._script_guided("shout", "upper", "good day")
        goal = 'Write a tool named shout, then use it on "good day".'
        self.runs["guided"] = self.cli("run", goal, "--model", "small", status=3)["id"]

        # Two lookups, then a round in which the model declines to upgrade the cabin.
        self.model.script({"name": "none", "arguments": {}})
        self._script_guided("whisper", "lower", "Good Night")
        run = self.cli("run", GUIDED_GOAL, "--model", "small", status=3)
        self.runs["guided-lookups"] = run["id"]

    def _script_guided(self, name, method, text):
        example = f"f('aB') -> '{getattr('aB', method)()}'"
        wanted = {"name": name, "description": f"{name.title()} a text.", "requirements": example}
        self.model.script(
            {"name": "create-tool", "arguments": wanted},
            f"```python\n{function('(text: str) -> str', f'text.{method}()')}```",
            {"name": name, "arguments": {"text": text}},
        )

    def write_manifest(self):
        """What the released command printed, for the tests to compare with."""
        manifest = {
            "tools": [tool for tool in self.cli("tools") if tool["source"] == "workspace"],
            "log": self.cli("log"),
            "staged": [
                {key: proposal[key] for key in ("name", "digest", "passed", "stale", "gates")}
                for proposal in self.cli("staged")
            ],
            "runs": {name: self.cli("runs", run) for name, run in self.runs.items()},
        }
        (HERE / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")

    def write_archive(self):
        self.git("gc", "-q")
        for folder in (".git/hooks", ".workbench/cache"):
            shutil.rmtree(self.root / folder, ignore_errors=True)
        for database in self.root.rglob("*.db"):
            with closing(sqlite3.connect(database)) as connection:
                connection.execute("VACUUM")

        def anonymise(member):
            return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

        with tarfile.open(HERE / "workspace.tar.gz", "w:gz") as archive:
            archive.add(self.root, "workspace", filter=anonymise)


def main(command, checkout):
    with tempfile.TemporaryDirectory() as scratch:
        author = Author(command, Path(checkout), Path(scratch))
        author.write_settings()
        author.write_tools()
        author.write_stores()
        author.write_runs()
        author.write_manifest()
        author.write_archive()


if __name__ == "__main__":
    main(*sys.argv[1:])
