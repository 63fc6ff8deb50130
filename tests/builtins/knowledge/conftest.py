import zlib

import pytest
import yaml

from tests.models.wire import Answer, Wire
from workbench import Workbench


@pytest.fixture
def docs(workspace):
    """Writes files under docs/ and gives that folder."""

    def write(files):
        for name, content in files.items():
            path = workspace / "docs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return workspace / "docs"

    return write


@pytest.fixture
def configure(workspace):
    def write(**knowledge):
        settings = {"model_retries": 0, "capabilities": {"knowledge": knowledge}}
        (workspace / "workbench.yaml").write_text(yaml.safe_dump(settings))

    return write


@pytest.fixture
def ask(workspace):
    """Queries a workbench that is opened anew, so that only what is on disk counts."""

    def query(question, k=4, **options):
        with Workbench(workspace, watch=False, **options) as wb:
            return wb.call("query_knowledge_base", {"question": question, "k": k})

    return query


class EmbeddingServer(Wire):
    """A hosted embedding model that knows a few synonyms. `texts` are those it was sent."""

    SYNONYMS = {"automobile": "car", "feline": "cat", "vessel": "ship"}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.width = 256
        self.texts = []
        self.routes["/embeddings"] = self._embed

    def _embed(self, body):
        self.texts += body["input"]
        rows = [
            {"index": index, "embedding": self._vector(text, body["model"])}
            for index, text in enumerate(body["input"])
        ]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        return Answer({"object": "list", "model": "e", "data": rows, "usage": usage})

    def _vector(self, text, model):
        vector = [0] * self.width
        for word in text.lower().split():
            vector[zlib.crc32((self.SYNONYMS.get(word, word) + model).encode()) % self.width] += 1
        return vector


@pytest.fixture
def embeddings(monkeypatch, own_environment):
    server = EmbeddingServer()
    monkeypatch.setenv("WORKBENCH_EMBEDDING_MODEL", "openai/first")
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    yield server
    server.close()
