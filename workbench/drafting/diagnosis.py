"""Works out what is at fault: a tool's code, its Skill.md, or the planner's guidance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from planner.errors import PlanError
from planner.messages import Message, Request
from planner.names import canonical
from planner.protocols import Json
from planner.replies import find_json
from workbench.catalog.spec import Tool
from workbench.display import one_line
from workbench.drafting.drafter import Drafter
from workbench.drafting.evidence import Failure

Remedy = Literal["code", "skill", "instruction"]

_SUSPECTS = 6


@dataclass(frozen=True)
class Diagnosis:
    remedy: Remedy
    tool: Tool | None
    """None for an instruction, which is a tool of its own."""
    reason: str = ""


def is_editable(tool: Tool | None) -> bool:
    return bool(tool and tool.source == "workspace" and tool.digest)


def diagnose(
    drafter: Drafter, complaint: str, failures: Sequence[Failure], named: Tool | None
) -> Diagnosis:
    suspects = [named] if named else _suspects(drafter, complaint, failures)
    if not suspects:
        return Diagnosis("instruction", None)
    remedies = ["code", "skill"] if named else ["code", "skill", "instruction"]
    prompt = drafter.render(
        "diagnose", complaint=complaint, failures=failures, suspects=suspects, remedies=remedies
    )
    properties = {
        "reason": {"type": "string"},
        "remedy": {"type": "string", "enum": remedies},
        "tool": {"type": "string", "enum": [tool.name for tool in suspects]},
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    request = Request([Message.user(prompt)], {**schema, "additionalProperties": False})
    reply = drafter.ctx.reply(request, drafter.model_options)
    answer = {} if reply.truncated else _answer(reply.text)
    blamed = canonical(str(answer.get("tool") or suspects[0].name))
    tool = named or next((each for each in suspects if canonical(each.name) == blamed), None)
    reason = one_line(answer.get("reason") or "", 500)
    if tool is None or (answer.get("remedy") == "instruction" and not named):
        return Diagnosis("instruction", None, reason)
    crashed = any(each.kind != "step" and each.tool == canonical(tool.name) for each in failures)
    in_code = answer["remedy"] == "code" if answer.get("remedy") in remedies else crashed
    has_code = tool.spec.type in ("python", "plan") if tool.spec else True
    return Diagnosis("code" if in_code and has_code else "skill", tool, reason)


def _answer(text: str) -> dict[str, Json]:
    """Empty if it cannot be read; the evidence alone then decides."""
    try:
        found = find_json(text)
    except PlanError:
        return {}
    return found if isinstance(found, dict) else {}


def _suspects(drafter: Drafter, complaint: str, failures: Sequence[Failure]) -> list[Tool]:
    """Tools that the complaint names, that failed or that it sounds like, then pinned ones."""
    catalog = drafter.catalog
    tools = {canonical(tool.name): tool for tool in catalog.tools() if is_editable(tool)}
    names = [
        *re.findall(r"[\w-]+", complaint),
        *(failure.tool for failure in failures),
        *(tool.name for tool in drafter.tool_search.search(complaint, _SUSPECTS)),
        *(tool.name for tool in tools.values() if tool.spec and tool.spec.pinned),
    ]
    ordered = dict.fromkeys(map(canonical, names))
    return [tools[name] for name in ordered if name in tools][:_SUSPECTS]
