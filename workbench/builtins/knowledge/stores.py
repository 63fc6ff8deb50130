"""Chooses where the vector indexes are kept."""

from importlib.util import find_spec

from workbench.builtins.knowledge.index import IndexUnavailableError, Store
from workbench.builtins.knowledge.records import digest
from workbench.builtins.knowledge.summary import folder_of
from workbench.errors import missing_extra
from workbench.wiring import Parts


def open_store(parts: Parts) -> Store | None:
    """None when there is to be no index. Raises if the settings ask for one that cannot be had."""
    settings = parts.settings.capabilities.knowledge
    kind = "qdrant" if settings.index == "auto" and settings.qdrant_url else settings.index
    if kind == "none" or (kind == "auto" and not (find_spec("faiss") and parts.embedder)):
        return None
    if kind == "qdrant" and not find_spec("qdrant_client"):
        raise IndexUnavailableError(missing_extra("The Qdrant index", "qdrant"))
    if kind == "faiss" and not find_spec("faiss"):
        raise IndexUnavailableError(missing_extra("The FAISS index", "knowledge"))
    if not parts.embedder:
        raise IndexUnavailableError(
            "The index needs an embedding model, and there is none. See: workbench doctor"
        )
    if kind == "qdrant":
        from workbench.builtins.knowledge.qdrant_store import QdrantStore

        prefix = settings.qdrant_prefix or f"workbench-{digest(str(parts.workspace.root))}"
        return QdrantStore(settings.qdrant_url, parts.variables().get("QDRANT_API_KEY"), prefix)

    from workbench.builtins.knowledge.faiss_store import FaissStore

    return FaissStore(folder_of(parts.workspace) / "index")
