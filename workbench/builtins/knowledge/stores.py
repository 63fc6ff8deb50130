"""Chooses where the vector indexes are kept."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec

from workbench.builtins.knowledge.index import IndexUnavailableError, Store
from workbench.builtins.knowledge.records import digest
from workbench.builtins.knowledge.summary import folder_of
from workbench.errors import missing_extra
from workbench.models.embedding import Embedder
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.capabilities import KnowledgeSettings


def open_store(
    workspace: Workspace,
    settings: KnowledgeSettings,
    embedder: Callable[[], Embedder | None],
    variables: Mapping[str, str],
) -> Store | None:
    """None when there is to be no index. Raises if the settings ask for one that cannot be had."""
    kind = "qdrant" if settings.index == "auto" and settings.qdrant_url else settings.index
    if kind == "none" or (kind == "auto" and not (find_spec("faiss") and embedder())):
        return None
    if kind == "qdrant" and not find_spec("qdrant_client"):
        raise IndexUnavailableError(missing_extra("The Qdrant index", "qdrant"))
    if kind == "faiss" and not find_spec("faiss"):
        raise IndexUnavailableError(missing_extra("The FAISS index", "knowledge"))
    if not embedder():
        raise IndexUnavailableError(
            "The index needs an embedding model, and there is none. See: workbench doctor"
        )
    if kind == "qdrant":
        from workbench.builtins.knowledge.qdrant_store import QdrantStore

        prefix = settings.qdrant_prefix or f"workbench-{digest(str(workspace.root))}"
        return QdrantStore(settings.qdrant_url, variables.get("QDRANT_API_KEY"), prefix)

    from workbench.builtins.knowledge.faiss_store import FaissStore

    return FaissStore(folder_of(workspace) / "index")
