"""What is done differently for a small model, which follows a schema far better than a rule.

It pages through a table and adds it up by eye, and reports a failure as if it were an answer.
"""

from collections.abc import Sequence
from dataclasses import replace

from planner.names import canonical
from planner.previews import count_tokens
from planner.protocols import ToolInfo
from planner.references import as_text
from planner.session import Result, Round

GLANCE_TOKENS = 100
"""How much of a data file it is shown."""
_LOOKS = frozenset({"read", "grep", "ls", "glob"})
_CREATE_TRIES = 2


def simplify(tools: Sequence[ToolInfo]) -> list[ToolInfo]:
    """Without request_tools, whose findings it tries one after another, however unfit."""
    return [
        replace(tool, parameters=tool.simple_parameters or tool.parameters)
        for tool in tools
        if canonical(tool.name) != "request-tools"
    ]


def is_look(result: Result) -> bool:
    """Whether it shows the contents of work files."""
    return result.error is None and canonical(result.step) in _LOOKS


def is_data(result: Result) -> bool:
    """A long look that is full of digits and punctuation, as prose in no language is."""
    start = as_text(result.value)[:2000] if is_look(result) else ""
    marks = sum(not (each.isalpha() or each.isspace()) for each in start)
    return count_tokens(start) > 3 * GLANCE_TOKENS and marks > 0.2 * len(start)


def ruled_out(rounds: Sequence[Round], tools: Sequence[ToolInfo]) -> frozenset[str]:
    """The tools, and `say`, that its next reply may not use."""
    can_create = any(tool.creates_tool for tool in tools)
    builtins = {canonical(tool.name) for tool in tools if tool.builtin}
    needs_tool, failed_creations = False, 0
    for number, each in enumerate(rounds):
        repeated = any(earlier.steps == each.steps for earlier in rounds[:number])
        for result in each.results:
            name = canonical(result.step)
            stuck_on_files = is_data(result) or (repeated and is_look(result))
            if name == "create-tool" or (can_create and stuck_on_files):
                needs_tool = True
                failed_creations += result.error is not None
            elif result.error is None and name not in _LOOKS:
                needs_tool = False
    names = {"say", *builtins} - {"create-tool", "write"} if needs_tool else set()
    if rounds and rounds[-1].failed:
        names.add("say")
    if failed_creations >= _CREATE_TRIES:
        names.add("create-tool")
    return frozenset(names)
