"""Gate: Skill.md declares the permissions that the code uses, and no others."""

from collections.abc import Iterator
from pathlib import Path

from planner.names import canonical
from workbench.gates.analysis.sources import (
    compiles,
    external_imports,
    line_of,
    read_sources,
    tool_sources,
)
from workbench.gates.analysis.usage import PermissionUse, find_uses
from workbench.gates.context import GateContext
from workbench.gates.report import NO_CODE, UNCOMPILED, UNREADABLE, Finding, Verdict, judge
from workbench.workspace.permissions import Permissions

_ALWAYS_SET = {"HOME", "LANG", "PATH", "TMPDIR"}
"""The sandbox gives these values of its own."""

_NEEDS = {
    "read": ("reads work files", "files: read"),
    "write": ("changes work files", "files: write"),
    "network": ("uses the network", "network: true"),
    "model": ("calls the model", "model: true"),
    "env": ("reads an environment variable", "env: [{name}]"),
    "tools": ("calls another tool", "tools: [{name}]"),
}


def infer_permissions(folder: Path) -> Permissions:
    """The least that the code in `folder` needs, as far as its syntax shows."""
    every = find_uses(tool_sources(read_sources(folder)))
    uses = [use for use in every if not _allows(Permissions(), use)]
    kinds = {use.kind for use in uses}

    def names_of(kind: str) -> tuple[str, ...]:
        return tuple(sorted({use.name for use in uses if use.kind == kind and use.name}))

    return Permissions(
        files="write" if "write" in kinds else "read" if "read" in kinds else "none",
        network="network" in kinds,
        env=names_of("env"),
        tools=names_of("tools"),
        model="model" in kinds,
    )


def check(context: GateContext) -> Verdict:
    folder, spec = context.new.folder, context.new.spec
    if not context.new.is_code:
        return NO_CODE
    if not spec:
        return UNREADABLE
    if not compiles(context):
        return UNCOMPILED
    sources = tool_sources(read_sources(folder))
    uses, declared = find_uses(sources), spec.permissions
    findings = [
        _undeclared_finding(use, spec.skill_file) for use in uses if not _allows(declared, use)
    ]
    has_opaque_code = bool(external_imports(sources)) or any(use.kind == "program" for use in uses)
    for key, value, fix in _unused_grants(declared, uses, has_opaque_code):
        findings.append(
            Finding(
                message=f"`{key}: {value}` is declared, but the code does not use it.",
                file=spec.skill_file,
                line=line_of(folder / spec.skill_file, f"{key}:", key),
                fix=fix or "Remove it from `permissions`.",
                severity="warning",
            )
        )
    return judge(findings, "" if findings else ", ".join(declared.grants()) or "needs none")


def _allows(declared: Permissions, use: PermissionUse) -> bool:
    if use.certainty == "possible":
        return True
    match use.kind:
        case "read" | "write":
            return declared.files in (use.kind, "write")
        case "env":
            return use.name in {*declared.env, *_ALWAYS_SET} if use.name else bool(declared.env)
        case "tools":
            tools = {canonical(name) for name in declared.tools}
            return canonical(use.name) in tools if use.name else bool(tools)
    return declared.network if use.kind == "network" else declared.model


def _undeclared_finding(use: PermissionUse, skill_file: str) -> Finding:
    action, grant = _NEEDS[use.kind]
    grant = grant.format(name=use.name or "NAME")
    return Finding(
        message=f"`{use.code}` {action}, which is not declared.",
        file=use.file,
        line=use.line,
        fix=f"Add `{grant}` under `permissions` in {skill_file}, or remove this use.",
        severity="error" if use.certainty == "certain" else "warning",
    )


def _unused_grants(
    declared: Permissions, uses: list[PermissionUse], has_opaque_code: bool
) -> Iterator[tuple[str, str, str]]:
    """A package or a child program is opaque: it may use a permission without our seeing it."""
    kinds = {use.kind for use in uses}
    called = {use.name and canonical(use.name) for use in uses if use.kind == "tools"}
    if None not in called:
        yield from (("tools", name, "") for name in declared.tools if canonical(name) not in called)
    if declared.model and "model" not in kinds:
        yield "model", "true", ""
    if has_opaque_code:
        return
    if declared.files != "none" and not kinds & {declared.files, "write"}:
        yield "files", declared.files, "Declare `files: read`." if "read" in kinds else ""
    if declared.network and "network" not in kinds:
        yield "network", "true", ""
    read = {use.name for use in uses if use.kind == "env"}
    if None not in read:
        yield from (("env", name, "") for name in declared.env if name not in read)
