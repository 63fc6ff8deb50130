"""The knowledge base of a workspace: searches the log by words, and its indexes by meaning."""

import threading
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

from planner.protocols import Json
from workbench.builtins.knowledge.index import Index, IndexUnavailableError, Progress, Store, align
from workbench.builtins.knowledge.log import Log
from workbench.builtins.knowledge.passages import DOCUMENTS, Passages, notes_index
from workbench.builtins.knowledge.stores import open_store
from workbench.builtins.knowledge.summary import folder_of
from workbench.errors import ModelError
from workbench.models.embedding import Embedder
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.capabilities import KnowledgeSettings

_CANDIDATES = 100
_WORDS_SHARE = 0.4
_UNRELATED = 0.15
"""The cosine under which a passage that shares no word with the question is not a result."""


class KnowledgeBase:
    """Thread-safe."""

    def __init__(
        self,
        workspace: Workspace,
        settings: KnowledgeSettings,
        embedder: Callable[[], Embedder | None],
        variables: Mapping[str, str],
        notify: Callable[[str], None],
    ) -> None:
        self.workspace, self.settings = workspace, settings
        self._embedder, self._variables, self._notify = embedder, variables, notify
        workspace.state_folder()
        self.log = Log(folder_of(workspace), notify)
        self._passages = Passages(settings.passage_size)
        self._lock = threading.Lock()

    def search(
        self, question: str, k: int, owner: str, progress: Progress
    ) -> list[Mapping[str, Json]]:
        """The best passages of the documents and of this owner's notes."""
        names = {DOCUMENTS, notes_index(owner)}
        with self._lock:
            self._passages.follow(self.log.entries())
            visible = {key: p for key, p in self._passages.by_key.items() if p.index in names}
            if not visible:
                return []
            words = {key: s for key, s in self._passages.scores(question).items() if key in visible}
            try:
                cosines = self._cosines(question, {p.index for p in visible.values()}, progress)
            except (IndexUnavailableError, ModelError) as error:
                self._notify(f"The knowledge base is searched by its words alone. {error}")
                cosines = {}
        meanings = {key: cosines[p.id] for key, p in visible.items() if p.id in cosines}
        # Copies of one text would crowd out the rest.
        best: dict[int, Mapping[str, Json]] = {}
        for key in _ranked(words, meanings):
            best.setdefault(visible[key].id, visible[key].result)
            if len(best) == k:
                break
        return list(best.values())

    def index(
        self, progress: Progress, only: Collection[str] | None = None, *, rebuild: bool = False
    ) -> str | None:
        """Brings indexes up to date, and names their store if there is one.

        Raises IndexUnavailableError or ModelError.
        """
        with self._lock:
            if not (store := self._store):
                return None
            self._passages.follow(self.log.entries())
            if rebuild:
                store.clear()
            vector = self._embed("How wide is a vector?")
            for name in only or sorted({p.index for p in self._passages.by_key.values()}):
                self._aligned(name, len(vector), progress)
            return store.name

    def close(self) -> None:
        if store := vars(self).get("_store"):
            store.close()

    @cached_property
    def _store(self) -> Store | None:
        return open_store(self.workspace, self.settings, self._embedder, self._variables)

    def _cosines(self, question: str, names: set[str], progress: Progress) -> dict[int, float]:
        cosines: dict[int, float] = {}
        if self._store:
            vector = self._embed(question)
            for name in sorted(names):
                cosines |= self._aligned(name, len(vector), progress).nearest(vector, _CANDIDATES)
        return cosines

    def _embed(self, text: str) -> Any:
        embedder = self._embedder()
        assert embedder
        return embedder.embed([text])[0]

    def _aligned(self, name: str, width: int, progress: Progress) -> Index:
        store, embedder = self._store, self._embedder()
        assert store and embedder
        index = store.index(name)
        align(index, self._passages.contents(name), embedder, width, progress)
        return index


def _ranked(words: Mapping[str, float], meanings: Mapping[str, float]) -> list[str]:
    """Keys, the best first. Each score is scaled to its best, as their ranges have no meaning."""
    # A passage beyond the candidates is at best as close as the last of them.
    floor = min(meanings.values()) if len(meanings) >= _CANDIDATES else 0
    span = max(max(meanings.values(), default=0) - floor, _UNRELATED)
    most_words = max(words.values(), default=1)

    def score(key: str) -> float:
        meaning = (meanings.get(key, floor) - floor) / span
        return _WORDS_SHARE * words.get(key, 0) / most_words + (1 - _WORDS_SHARE) * meaning

    related = {*words, *(key for key, cosine in meanings.items() if cosine >= _UNRELATED)}
    return sorted(related, key=lambda key: (-score(key), key))
