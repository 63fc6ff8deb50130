"""Specifications through create-tool, beside a single draft that is checked only by compiling.

    python -m tests.benchmarks.humaneval --data FOLDER

FOLDER holds a tasks.jsonl with `task_id`, `prompt`, `entry_point` and `test`. Only `prompt` reaches
the model or the product. `test` only scores, in the sandbox. Results are appended to a file, and
a second run does only what that file lacks.
"""

import argparse
import ast
import json
import re
import tempfile
import time
from pathlib import Path

from planner.messages import Message, Request
from workbench import Workbench
from workbench.ledger.setup import init_workspace
from workbench.models.target import ModelOptions
from workbench.sandbox.program import Program
from workbench.workspace.permissions import Permissions
from workbench.workspace.templates import Templates

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
ASK = "Complete this Python function. Reply with the whole function in one code block.\n\n"


def baseline(wb, prompt):
    request = Request([Message.user(f"{ASK}```python\n{prompt}```")], None, 0, 640)
    reply = wb.parts.gateway.complete(request, ModelOptions(model=wb.defaults.model))
    block = re.search(r"```\w*\n(.*?)(?:```|\Z)", reply.text, re.DOTALL)
    # After the prompt, as is usual, so that a draft may lean on its imports and helpers.
    code = f"{prompt}\n\n{block[1] if block else reply.text}\n\ntool = {described(prompt)[0]}\n"
    try:
        passed = bool(compile(code, "tool.py", "exec"))
    except SyntaxError:
        passed = False
    tokens = reply.prompt_tokens + reply.completion_tokens
    return {"passed": passed, "calls": 1, "tokens": tokens, "files": {"tool.py": code}}


def create_tool(wb, prompt):
    name, description = described(prompt)
    arguments = {"name": name, "description": description, "requirements": prompt}
    run = wb.execute([{"type": "create-tool", "args": arguments}])
    files, proposal = {}, wb.parts.staging.get(name)
    if proposal:
        files = wb.parts.snapshots.files(proposal.digest)
        wb.reject(name, "Scored.")
    return {
        "passed": bool(proposal and proposal.passed),
        "calls": run.usage.model_calls,
        "tokens": run.usage.tokens,
        "error": run.error,
        "files": {file: content.decode() for file, content in files.items()},
    }


ARMS = {"baseline": baseline, "create-tool": create_tool}


def described(prompt):
    """The name and the first sentence of the prompt's last function."""
    function = [node for node in ast.parse(prompt).body if isinstance(node, ast.FunctionDef)][-1]
    words = " ".join((ast.get_docstring(function) or function.name).split())
    return function.name, re.split(r"(?<=\.) | >>>", words)[0][:160]


def is_correct(wb, task, files):
    if "tool.py" not in files:
        return False
    entry = task["entry_point"]
    test = (
        f"{task['prompt']}\n\nfrom tool import tool as {entry}\n\n{task['test']}\n\n"
        f"def test_score():\n    check({entry})\n"
    )
    kept = {file: text for file, text in files.items() if not file.startswith("test_")}
    contents = {file: text.encode() for file, text in {**kept, "test_score.py": test}.items()}
    digest = wb.parts.snapshots.put(contents)
    program = Program("scored", digest, wb.parts.snapshots.path(digest), Permissions(), 20)
    run = wb.parts.sandbox.pytest(program, files=wb.parts.workspace.files, timeout=20)
    return not run.problem and [case.outcome for case in run.cases] == ["passed"]


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def measure(pending, model, results):
    with tempfile.TemporaryDirectory() as folder:
        root = init_workspace(Path(folder), Templates()).root
        with Workbench(root, model=model, watch=False) as wb:
            if not (support := wb.parts.sandbox.support()).confined:
                raise SystemExit(f"Model-written code cannot be confined here: {support.detail}")
            for task, arm in pending:
                began = time.monotonic()
                row = {"task": task["task_id"], "arm": arm, "model": model}
                row |= ARMS[arm](wb, task["prompt"])
                row["seconds"] = round(time.monotonic() - began)
                row["correct"] = is_correct(wb, task, row["files"])
                with results.open("a") as stream:
                    stream.write(json.dumps(row) + "\n")
                print({key: row[key] for key in row if key not in ("files", "model")}, flush=True)


def summarise(rows):
    for arm in ARMS:
        own = [row for row in rows if row["arm"] == arm]
        passed = [row for row in own if row["passed"]]
        correct, calls, tokens, seconds = (
            sum(row[key] for row in own) for key in ("correct", "calls", "tokens", "seconds")
        )
        print(
            f"{arm}: {correct} of {len(own)} correct; {len(passed)} pass its checks, "
            f"{sum(row['correct'] for row in passed)} of those correct; "
            f"{calls} model calls, {tokens:,} tokens, {seconds} s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tasks.jsonl")
    parser.add_argument("--model", default=MODEL)
    default = Path(tempfile.gettempdir(), "workbench-humaneval.jsonl")
    parser.add_argument("--results", type=Path, default=default, help="delete it to start afresh")
    parser.add_argument("--only", choices=ARMS)
    parser.add_argument("--limit", type=int, help="stop after this many new results")
    options = parser.parse_args()
    if not (tasks := read_lines(options.data / "tasks.jsonl")):
        parser.error(f"{options.data} has no tasks.jsonl")

    def rows():
        return [row for row in read_lines(options.results) if row["model"] == options.model]

    done = {(row["task"], row["arm"]) for row in rows()}
    # Arm by arm, so that the model's prompt cache serves each arm's common prefix.
    pending = [
        (task, arm)
        for arm in ([options.only] if options.only else ARMS)
        for task in tasks
        if (task["task_id"], arm) not in done
    ]
    if pending:
        measure(pending[: options.limit], options.model, options.results)
    summarise(rows())


if __name__ == "__main__":
    main()
