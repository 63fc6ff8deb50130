"""What `workbench doctor` says about models, from the settings and the disk."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from workbench.errors import ModelError, missing_extra
from workbench.models.credentials import connection_arguments, redact_url
from workbench.models.embedding import MINILM, OFF, cached_minilm, embedding_model
from workbench.models.local import embedded
from workbench.models.local.source import DEFAULT, FALLBACK, find_on_disk
from workbench.models.ollama import Ollama
from workbench.models.options import Purpose
from workbench.models.routing import Router
from workbench.models.target import OLLAMA, Target, resolve
from workbench.workspace.settings.models import ModelSettings

_WELL_KNOWN = {"gpt-": "openai", "text-embedding-3": "openai", "claude-": "anthropic"}


class Diagnostic(NamedTuple):
    name: str
    ok: bool
    detail: str


def diagnose(
    settings: ModelSettings, router: Router, variables: Mapping[str, str], root: Path
) -> list[Diagnostic]:
    def check(row: str, name: str, origin: str) -> Diagnostic:
        try:
            status = _status(resolve(name, settings), variables, root)
        except ModelError as error:
            return Diagnostic(row, False, str(error))
        return Diagnostic(row, True, f"{name} ({origin}): {status}")

    findings = []
    purposes: list[tuple[Purpose, str, bool]] = [
        ("main", "model", True),
        ("background", "background model", bool(settings.background_model)),
        ("drafting", "drafting model", bool(settings.drafting_model)),
    ]
    for purpose, row, has_own_list in purposes:
        if not has_own_list:
            continue
        try:
            listed = router.model_list(purpose)
        except ModelError as error:
            findings.append(Diagnostic(row, False, str(error)))
            continue
        for index, name in enumerate(listed.names):
            findings.append(check(f"{row} fallback" if index else row, name, listed.origin))

    name = embedding_model(settings, variables)
    if name == OFF:
        return [*findings, Diagnostic("embeddings", True, "off: search goes by keywords alone")]
    if not find_spec("fastembed" if name == MINILM else "numpy"):
        return [
            *findings,
            Diagnostic("embeddings", False, missing_extra("Search by meaning", "search")),
        ]
    if name != MINILM:
        return [*findings, check("embeddings", name, "chosen")]
    status = "downloaded" if cached_minilm() else "downloaded on first use"
    return [*findings, Diagnostic("embeddings", True, f"{MINILM}: {status}")]


def _status(target: Target, variables: Mapping[str, str], root: Path) -> str:
    if target.local_name is not None:
        return _embedded_status(target.local_name, root)
    provider = target.provider or next(
        (owner for start, owner in _WELL_KNOWN.items() if target.model.startswith(start)), None
    )
    if not provider:
        return "not checked, since the name has no PROVIDER/ before it"
    arguments = connection_arguments(target, provider, variables)
    if provider != OLLAMA:
        return "ready, not called" if "api_key" in arguments else "no key found, not called"
    address, model = redact_url(arguments["api_base"]), target.model.partition("/")[2]
    if (pulled := Ollama(arguments["api_base"], arguments.get("api_key", "")).names()) is None:
        raise ModelError(f"No Ollama answers at {address} for {model}. Start it with: ollama serve")
    if model not in pulled and f"{model}:latest" not in pulled:
        raise ModelError(f"Ollama at {address} lacks {model}. Run: ollama pull {model}")
    return "pulled"


def _embedded_status(name: str, root: Path) -> str:
    if not embedded.installed():
        raise ModelError(missing_extra("The embedded model", "local"))
    if find_on_disk(name or DEFAULT, root):
        return f"{name or DEFAULT} is on this machine"
    if not name and find_on_disk(FALLBACK, root):
        return (
            f"{DEFAULT} is downloaded on first use; failing that, {FALLBACK} is on this machine, "
            "and only manages simple goals"
        )
    return f"{name or DEFAULT} is downloaded on first use"
