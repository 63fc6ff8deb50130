"""Goals that need one to three tool calls, run on a small model with the default settings.

    python -m tests.benchmarks.shop [--set airline] [--peer] [--results FILE]

A set is a folder with `tools/` and `goals.jsonl`. The sets here are model-labelled. The planner was
developed with shop, airline and canteen in view; fleet is held out, so change nothing for it. With
`--results`, each goal is written down as it ends and a later run carries on from there.
"""

import argparse
import json
import os
import re
import runpy
import shutil
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import ClassVar

from workbench import Workbench
from workbench.catalog.skill import read_spec
from workbench.models.local.embedded import Embedded

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
PEER_STEPS = 4
PEER_REPLY_TOKENS = 150

_NUMBER = re.compile(r"(?<![\w.-])\d+(?:\.\d+)?(?!\w)")


def is_solved(reply, case, values):
    """The answer stands as a whole token, beside no rival that the goal itself does not hold.

    A rival is any other number or, for a text answer, any other of the tools' `values`.
    """
    text = re.sub(r"(?<=\d),(?=\d{3})|(?<=\d)\.0+\b", "", str(reply))
    answer = case["answer"]
    rivals = _NUMBER.findall(text) if _NUMBER.fullmatch(answer) else values
    others = [each for each in rivals if each != answer and not _holds(case["goal"], each)]
    return _holds(text, answer) and not any(_holds(text, each) for each in others)


def _holds(text, token):
    return bool(re.search(rf"(?<![\w.-]){re.escape(token)}(?!\w|[.-]\d)", text))


def table_values(folder):
    """Every text that the set's tools can return."""
    tables = [
        table
        for path in folder.glob("tools/*/tool.py")
        for name, table in runpy.run_path(str(path)).items()
        if name.isupper() and isinstance(table, dict)
    ]
    records = [row for table in tables for row in table.values() if isinstance(row, dict)]
    return {value for record in records for value in record.values() if isinstance(value, str)}


@contextmanager
def ours(folder, model):
    """Yields a function from a goal to its row."""

    def attempt(goal):
        run = wb.run(goal).to_json()
        return {
            "reply": run["answer"] if run["status"] == "done" else None,
            "error": run["error"],
            "steps": [step["type"] + ("" if step["ok"] else "!") for step in run["steps"]],
            "model_calls": run["usage"]["model_calls"],
            "tokens": run["usage"]["tokens"],
        }

    with tempfile.TemporaryDirectory() as scratch:
        Workbench.init(scratch).close()
        shutil.copytree(folder / "tools", Path(scratch, "src", "tools"), dirs_exist_ok=True)
        with Workbench(scratch, model=model) as wb:
            yield attempt


@contextmanager
def peer(folder, model):
    """smolagents' CodeAgent with the same tools, on the same embedded server."""
    import smolagents

    def attempt(goal):
        agent = smolagents.CodeAgent(tools, llm, max_steps=PEER_STEPS, verbosity_level=-1)
        reply, error = None, None
        try:
            reply = str(agent.run(goal))
        except smolagents.AgentError as failure:
            error = str(failure)
        used = [step for step in agent.memory.steps if getattr(step, "token_usage", None)]
        return {
            "reply": reply,
            "error": error,
            "steps": ["code!" if step.error else "code" for step in used],
            "model_calls": len(used),
            "tokens": sum(step.token_usage.total_tokens for step in used),
        }

    tools = [peer_tool(path) for path in sorted((folder / "tools").iterdir())]
    with closing(Embedded(Path(), lambda: os.environ, print)) as embedded:
        _, server = embedded.serve(model.removeprefix("local/"), None)
        llm = smolagents.OpenAIModel(
            "embedded",
            api_base=f"{server.address}/v1",
            api_key=server.key,
            client_kwargs={"timeout": 3600},
            flatten_messages_as_text=True,
            temperature=0,
            max_tokens=PEER_REPLY_TOKENS,
        )
        yield attempt


def peer_tool(folder):
    import smolagents

    spec = read_spec(folder, folder.name)

    class Tool(smolagents.Tool):
        skip_forward_signature_validation = True
        name = spec.name.replace("-", "_")
        description = spec.description
        inputs: ClassVar = {
            name: {"type": schema["type"], "description": name.replace("_", " ")}
            for name, schema in spec.parameters["properties"].items()
        }
        output_type = spec.returns["type"]
        forward = staticmethod(runpy.run_path(str(folder / "tool.py"))["tool"])

    return Tool()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", default="shop", help="a set in this folder, or the path of one")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--peer", action="store_true", help="also run smolagents (takes an hour)")
    parser.add_argument("--results", type=Path, help="a JSON Lines file to write and resume from")
    parser.add_argument("--goals", type=int, nargs="+", help="only these, counted from 1")
    options = parser.parse_args()

    folder = Path(__file__).parent / options.set
    folder = folder if folder.is_dir() else Path(options.set)
    cases = read_lines(folder / "goals.jsonl")
    cases = [cases[number - 1] for number in options.goals] if options.goals else cases
    values = table_values(folder)
    earlier = read_lines(options.results) if options.results and options.results.exists() else []
    done = {(row["agent"], row["model"], row["goal"]): row for row in earlier}
    agents = {"workbench": ours, "smolagents": peer} if options.peer else {"workbench": ours}

    for agent, start in agents.items():
        rows = []
        with ExitStack() as stack:
            attempt = None
            for case in cases:
                if not (row := done.get((agent, options.model, case["goal"]))):
                    attempt = attempt or stack.enter_context(start(folder, options.model))
                    started = time.perf_counter()
                    row = {"agent": agent, "model": options.model, "goal": case["goal"]}
                    row |= attempt(case["goal"])
                    row["seconds"] = round(time.perf_counter() - started, 1)
                    append_line(options.results, row)
                rows.append({**row, "solved": is_solved(row["reply"], case, values)})
                show(rows[-1])
        summarise(agent, rows)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def append_line(path, row):
    if path:
        with path.open("a") as file:
            file.write(json.dumps(row, default=str) + "\n")


def show(row):
    outcome = row["error"] if row["reply"] is None else row["reply"]
    print(f"{'ok  ' if row['solved'] else 'MISS'} {row['goal']} -> {outcome!r:.200}")
    cost = f"{row['model_calls']} model calls, {row['tokens']} tokens, {row['seconds']} s"
    print(f"     {' '.join(row['steps'])} ({cost})", flush=True)


def summarise(agent, rows):
    def mean(key):
        return sum(row[key] for row in rows) / len(rows)

    print(
        f"{agent}: {sum(row['solved'] for row in rows)} of {len(rows)} solved; a goal took "
        f"{mean('tokens'):.0f} tokens, {mean('model_calls'):.1f} model calls "
        f"and {mean('seconds'):.0f} s\n"
    )


if __name__ == "__main__":
    main()
