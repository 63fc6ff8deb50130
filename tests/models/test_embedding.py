import os

import pytest

from tests.models.wire import Answer
from workbench.errors import ModelError
from workbench.models.embedder import load_embedder
from workbench.workspace.settings.models import ModelSettings

np = pytest.importorskip("numpy")


def embedder(dotenv=None, **settings):
    variables = {**os.environ, "WORKBENCH_EMBEDDING_MODEL": "", **(dotenv or {})}
    return load_embedder(ModelSettings(**settings), lambda: variables)


def test_none_turns_embeddings_off():
    assert embedder(embedding_model="none") is None
    assert embedder({"WORKBENCH_EMBEDDING_MODEL": "None"}, embedding_model="openai/e") is None


def test_without_the_hub_there_is_no_embedder(own_hub):
    pytest.importorskip("fastembed")
    assert embedder() is None
    assert sum("MiniLM" in seen.path for seen in own_hub.seen) == 1


def test_a_hosted_model_gives_unit_rows_in_order(wire):
    def answer(body):
        rows = [{"index": i, "embedding": [int(t), 1]} for i, t in enumerate(body["input"])]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        return Answer({"object": "list", "model": "e", "data": rows[::-1], "usage": usage})

    wire.routes["/embeddings"] = answer
    subject = embedder(
        embedding_model="e", models={"e": {"model": "openai/e", "api_base": wire.url}}
    )
    assert (subject.id, wire.seen) == ("openai/e", [])
    rows = subject.embed([str(number) for number in range(40)])
    assert rows.dtype == np.float32
    assert np.allclose(np.linalg.norm(rows, axis=1), 1)
    assert np.allclose(rows[:, 0] / rows[:, 1], range(40))
    assert len(wire.seen) == 2


def test_ollama_embeds(wire, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_BASE", wire.url)
    wire.routes["/api/embed"] = Answer({"embeddings": [[3, 4]], "prompt_eval_count": 1})
    assert np.allclose(embedder(embedding_model="ollama/nomic").embed(["a"]), [[0.6, 0.8]])
    assert [seen.path for seen in wire.seen] == ["/api/embed"]


def test_a_hosted_model_that_is_down_is_a_model_error():
    with pytest.raises(ModelError, match="Cannot connect"):
        embedder({"OPENAI_API_KEY": "some-key"}, embedding_model="openai/e").embed(["a"])


@pytest.mark.hub
def test_minilm_puts_like_meanings_together():
    pytest.importorskip("fastembed")
    subject = embedder()
    texts = ["add up the figures in a spreadsheet", "weather", "sum a CSV column", "", "\udce9"]
    query, weather, total, *_ = subject.embed(texts)
    assert query @ total > query @ weather + 0.2
    assert np.isclose(query @ query, 1, atol=1e-4)
    assert subject.embed([]).shape == (0, 384)
