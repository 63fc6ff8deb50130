"""Picks the tools that a model is shown as examples of good work."""

from dataclasses import dataclass

from workbench.catalog.spec import Tool
from workbench.drafting.drafter import Drafter, Files
from workbench.drafting.replies import CODE, SKILL, TESTS
from workbench.workspace.paths import TEMPLATES

_SHIPPED = TEMPLATES / "forge" / "references"
_MOST = 2
_SEARCHED = 10
_LARGEST, _LARGEST_SMALL = 8000, 1200


@dataclass(frozen=True)
class Reference:
    name: str
    description: str
    requirements: str
    files: Files


def references(drafter: Drafter, query: str) -> list[Reference]:
    """Relevant tools that a person approved, else the shipped ones. A small model gets one."""
    found = (_live(drafter, tool) for tool in drafter.tool_search.search(query, _SEARCHED))
    chosen = [each for each in found if each] or _shipped(drafter)
    return chosen[: 1 if drafter.small else _MOST]


def _live(drafter: Drafter, tool: Tool) -> Reference | None:
    spec = tool.spec
    if tool.source != "workspace" or not (tool.reviewed and tool.digest and spec):
        return None
    if tool.state != "live" or spec.type != "python" or spec.older_form:
        return None
    drafter.catalog.snapshot(tool)
    stored = drafter.snapshots.files(tool.digest)
    wanted = {CODE: CODE, TESTS: TESTS, SKILL: spec.skill_file}
    if not stored.keys() >= set(wanted.values()):
        return None
    files = {name: stored[source].decode(errors="replace") for name, source in wanted.items()}
    if sum(map(len, files.values())) > (_LARGEST_SMALL if drafter.small else _LARGEST):
        return None
    return Reference(tool.name, tool.description, spec.body or tool.description, files)


def _shipped(drafter: Drafter) -> list[Reference]:
    shipped = []
    for folder in sorted(_SHIPPED.iterdir(), reverse=True):
        texts = {
            name: drafter.render(f"references/{folder.name}/{name}")
            for name in ("request", CODE, TESTS, SKILL)
        }
        description, _, requirements = texts.pop("request").partition("\n")
        shipped.append(Reference(folder.name, description, requirements.strip(), texts))
    return shipped
