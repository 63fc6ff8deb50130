"""Turns a tool's files into an Agent Skill, and back.

The format allows six header keys. The tool's own header is therefore stored as text under
`metadata`, and is put back around the body on import, which gives the same digest.
"""

import re
import textwrap
from collections.abc import Mapping

import yaml

from planner.arguments import signature
from planner.names import canonical
from planner.protocols import Json
from planner.references import as_text
from workbench.catalog.skill import header_of, write_skill
from workbench.catalog.spec import SkillError, ToolSpec
from workbench.workspace.templates import Templates

SKILL = "SKILL.md"
FORMAT = 1

Files = Mapping[str, bytes]

_OWN_KEYS = ("workbench-format", "workbench-file", "workbench-header", "workbench-trailer")
_MAX_LENGTHS = {
    "description": 1024,
    "compatibility": 500,
    "license": 10_000,
    "allowed-tools": 10_000,
}
_USAGE = "\n\n<!-- workbench usage -->\n{}\n<!-- end of workbench usage -->"
_USAGE_BLOCK = re.compile(r"(?s)\n*<!-- workbench usage -->\n.*?\n<!-- end of workbench usage -->")
_NON_STRICT_TOKENS = (
    *(yaml.FlowMappingStartToken, yaml.FlowSequenceStartToken),
    *(yaml.AnchorToken, yaml.AliasToken, yaml.TagToken),
)


def skill_name(name: str) -> str:
    """Lower case, with single hyphens inside only."""
    return re.sub("-+", "-", canonical(name)).strip("-")


def to_skill(files: Files, spec: ToolSpec, templates: Templates) -> dict[str, bytes]:
    """The same files, with a SKILL.md that any agent can read."""
    fields, body = header_of(files)
    standard = _standard_fields(fields, spec.name, spec.description)
    original = files[spec.skill_file]
    if (
        spec.skill_file == SKILL
        and spec.type == "instruction"
        and _is_strictly_valid(original, standard)
    ):
        return dict(files)
    before, after = _split_around_body(original, body) or (write_skill(fields, ""), "\n")
    kept = dict(zip(_OWN_KEYS, (str(FORMAT), spec.skill_file, before, after), strict=True))
    standard["metadata"] = {**standard.get("metadata", {}), **kept}
    if spec.type != "instruction":
        parameters = signature("", spec.parameters)
        usage = templates.render("exchange/usage.j2", spec=spec, signature=parameters)
        body += _USAGE.format(usage.strip())
    others = {name: content for name, content in files.items() if name != spec.skill_file}
    return {**others, SKILL: f"---\n{_header(standard)}---\n{body.lstrip(chr(10))}\n".encode()}


def from_skill(files: Files) -> dict[str, bytes] | None:
    """The tool that was exported as these files, with any edits since. None for other skills."""
    fields, body = header_of(files)
    metadata = fields.get("metadata")
    if SKILL not in files or not isinstance(metadata, dict) or _OWN_KEYS[0] not in metadata:
        return None
    version, file, before, after = (str(metadata.get(key, "")) for key in _OWN_KEYS)
    if version != str(FORMAT):
        problem = f"It is in export format {version}, and this Workbench reads {FORMAT}."
        raise SkillError(problem, SKILL, fix="Upgrade Workbench.")
    if file.lower() != "skill.md":
        raise SkillError(f"workbench-file is '{file}'.", SKILL, fix="Make it Skill.md.")
    body = _USAGE_BLOCK.sub("", body)
    others = {name: content for name, content in files.items() if name != SKILL}
    # The tool may have had no body, and no line end after its header.
    text = before + ("\n" if body and before.endswith(("-", "|")) else "") + body + after
    own, _ = header_of({file: text.encode()})
    if edits := _edits(own, fields):
        text = write_skill({k: v for k, v in (own | edits).items() if v is not None}, body)
    return {**others, file: text.encode()}


def _edits(own: Mapping[str, Json], exported: Mapping[str, Json]) -> dict[str, Json]:
    """The keys that someone has changed in the exported header. None marks a removal."""
    name, description = (str(exported.get(key, "")) for key in ("name", "description"))
    was = _standard_fields(
        own, str(own.get("name") or name), str(own.get("description") or description)
    )
    now = _standard_fields(exported, name, description)
    added = {key: each for key, each in exported.items() if key not in (*now, "metadata")}
    return added | {key: now.get(key) for key in (*was, *now) if was.get(key) != now.get(key)}


def _standard_fields(fields: Mapping[str, Json], name: str, description: str) -> dict[str, Json]:
    """The header keys that the format allows, cut to their length limits."""
    standard: dict[str, Json] = {"name": skill_name(name.replace(" ", "-"))}
    given = {**fields, "description": description.replace("\xa0", " ")}
    for key, longest in _MAX_LENGTHS.items():
        if value := given.get(key):
            text = " ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
            fits = len(text) <= longest
            standard[key] = text.strip() if fits else textwrap.wrap(text, longest - 4)[0] + " ..."
    metadata = fields.get("metadata")
    pairs = metadata.items() if isinstance(metadata, dict) else ()
    if kept := {key: as_text(value) for key, value in pairs if key not in _OWN_KEYS}:
        standard["metadata"] = kept
    return standard


def _is_strictly_valid(skill: bytes, standard: Mapping[str, Json]) -> bool:
    """Whether a strict reader, which ends the header at any `---`, would find just these keys."""
    try:
        before, header, _ = skill.decode().split("---", 2)
        if before or any(isinstance(token, _NON_STRICT_TOKENS) for token in yaml.scan(header)):
            return False
        read = yaml.load(header, yaml.BaseLoader)
    except (ValueError, yaml.YAMLError):
        return False
    pairs = read.items() if isinstance(read, dict) else ()
    return {key: each.strip() if isinstance(each, str) else each for key, each in pairs} == standard


def _split_around_body(original: bytes, body: str) -> tuple[str, str] | None:
    """The text before and after the body, if the file is UTF-8 and holds the body in one piece."""
    try:
        text = original.decode()
    except UnicodeDecodeError:
        return None
    if not body:
        return (text, "") if "\0" not in text else None
    before, found, after = text.rpartition(body)
    return (before, after) if found else None


def _header(fields: Mapping[str, Json], indent: str = "") -> str:
    return "".join(
        f"{indent}{_scalar(key)}:\n{_header(value, indent + '  ')}"
        if isinstance(value, dict)
        else f"{indent}{_scalar(key)}: {_scalar(value)}\n"
        for key, value in fields.items()
    )


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][\w ,.()/-]*", text) and "--" not in text
    if plain and yaml.safe_load(text) == text:
        return text
    quoted = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30).strip()
    # The reference reader ends the header at three hyphens, even inside quotes.
    return re.sub("-(?=--)", r"\\x2d", quoted)
