"""Adds files to the knowledge base, or takes them out, and updates its indexes."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from planner.protocols import Json
from workbench.builtins.knowledge.ingest import IngestedFile, Ingestion
from workbench.builtins.knowledge.log import KnowledgeSummary
from workbench.builtins.knowledge.passages import DOCUMENTS
from workbench.errors import InputError, WorkbenchError
from workbench.wiring.parts import Parts

OnFile = Callable[[IngestedFile, int, int], None]
"""Receives a file's outcome, its number and the number of files."""
OnIndexed = Callable[[int, int], None]
"""Receives how many new passages have been indexed, and how many there are."""


@dataclass(frozen=True)
class IngestResult:
    files: list[IngestedFile]
    contents: KnowledgeSummary
    index: str | None
    """The name of the vector store, if there is one."""
    error: str | None

    @property
    def ok(self) -> bool:
        return not self.error and all(file.status != "failed" for file in self.files)

    def to_json(self) -> dict[str, Json]:
        return {"ok": self.ok, **asdict(self)}


def ingest(
    parts: Parts,
    paths: Sequence[Path],
    rebuild: bool,
    forget: bool,
    on_file: OnFile | None,
    on_indexed: OnIndexed | None,
) -> IngestResult:
    if not paths and (forget or not rebuild):
        raise InputError("Name the files or folders, as in: workbench ingest docs/")
    if not parts.settings.capabilities.knowledge.enabled:
        raise InputError("The knowledge base is switched off in workbench.yaml.")
    base = parts.knowledge
    ingestion, files = Ingestion(base, paths, forget=forget), []
    for outcome in ingestion:
        files.append(outcome)
        if on_file:
            on_file(outcome, len(files), len(ingestion))
    if rebuild or forget:
        base.log.compact()
    index, error, only = None, None, None if rebuild else [DOCUMENTS]
    try:
        index = base.index(on_indexed or (lambda *_: None), only, rebuild=rebuild)
    except WorkbenchError as failure:
        error = f"The files are stored, but the index is not up to date. {failure}"
    return IngestResult(files, base.log.summary(), index, error)
