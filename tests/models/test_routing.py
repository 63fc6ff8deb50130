import pytest
from pydantic import ValidationError

from tests.models.wire import Answer, ollama_tags
from workbench.errors import ModelError
from workbench.models.local import embedded
from workbench.models.ollama import ollama_address
from workbench.models.target import ModelOptions
from workbench.workspace.settings.models import ModelSettings

ALIASES = {"fast": "openai/small", "quick": "fast", "deep": {"provider": "ollama", "model": "big"}}


def test_the_flag_beats_the_variable_which_beats_the_settings(gateway):
    variable = {"WORKBENCH_MODEL": "openai/variable"}
    assert gateway(variable, "openai/a, openai/b", model="x/y").names() == ["openai/a", "openai/b"]
    assert gateway(variable, model="x/y").names() == ["openai/variable"]
    assert gateway({"OPENAI_API_KEY": "k"}, model="x/y").names() == ["x/y"]


def test_discovery_tries_a_key_then_ollama_then_the_embedded_model(gateway, wire, monkeypatch):
    monkeypatch.setattr(embedded, "PACKAGES", ())
    wire.routes["/api/tags"] = ollama_tags("nomic-embed-text:latest", "qwen3:8b")
    running = {"OLLAMA_API_BASE": wire.url}
    assert gateway({**running, "OPENAI_API_KEY": "k"}, model=None).names() == ["openai/gpt-5.4"]
    assert gateway(running, model=None).names() == ["ollama/qwen3:8b"]
    assert gateway(model=None).names() == ["local"]


@pytest.mark.parametrize("answer", [ollama_tags(), Answer(b"<html>"), Answer([1])])
def test_with_no_model_at_all_it_says_how_to_get_one(gateway, wire, monkeypatch, answer):
    monkeypatch.setattr(embedded, "PACKAGES", ("not_installed",))
    wire.routes["/api/tags"] = answer
    subject = gateway({"OLLAMA_API_BASE": wire.url}, model=None)
    with pytest.raises(ModelError, match=r"OPENAI_API_KEY.*Ollama.*\[local\]"):
        subject.ask()
    assert subject.diagnose()[0][:2] == ("model", False)


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("box:9000", "http://box:9000"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box.example/", "https://box.example"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, address):
    assert ollama_address({"OLLAMA_HOST": host}) == address


@pytest.mark.parametrize(
    ("choice", "name"),
    [
        (ModelOptions("quick"), "openai/small"),
        (ModelOptions("deep"), "ollama/big"),
        (ModelOptions("anthropic.claude-v2:1"), "anthropic.claude-v2:1"),
        (ModelOptions("qwen3:8b", provider="ollama"), "ollama/qwen3:8b"),
        (ModelOptions("fast", provider="ollama"), "openai/small"),
        (ModelOptions(provider="ollama"), "ollama/big"),
        (ModelOptions(provider="fast"), "openai/small"),
    ],
)
def test_names_resolve(gateway, choice, name):
    assert gateway(models=ALIASES).names(choice) == [name]


def test_aliases_may_not_go_round_in_a_circle():
    with pytest.raises(ValidationError, match="a -> b -> a"):
        ModelSettings(models={"a": "b", "b": "a"})


def test_background_work_and_drafting_default_to_the_main_list(gateway):
    subject = gateway(model=["x/a", "x/b"], drafting_model="x/coder")
    assert subject.names(ModelOptions(purpose="background")) == ["x/a", "x/b"]
    assert subject.names(ModelOptions(purpose="drafting")) == ["x/coder"]
    subject = gateway(model="x/a", background_model=["x/cheap"])
    assert subject.names(ModelOptions(purpose="background")) == ["x/cheap"]
    assert subject.names(ModelOptions(purpose="drafting")) == ["x/a"]


def test_capabilities_filter_the_list_and_keep_its_order(gateway):
    models = {
        "plain": {"model": "x/plain", "capabilities": ["text"]},
        "thinker": {"model": "x/thinker", "capabilities": ["text", "reasoning"]},
    }
    subject = gateway(model=["plain", "thinker", "x/undeclared"], models=models)
    assert subject.names(ModelOptions(needs=frozenset({"reasoning"}))) == [
        "x/thinker",
        "x/undeclared",
    ]


def test_allowed_models_bind_the_agent_and_not_the_person(gateway, model):
    subject = gateway(models=ALIASES, allowed_models=["fast", "ollama/*"])
    for name in ("fast", "openai/small", "deep", "qwen3:8b", None):
        assert subject.names(ModelOptions(name, by_agent=True))
    for choice in (
        ModelOptions("openai/dear", by_agent=True),
        ModelOptions(provider="openai", by_agent=True),
    ):
        with pytest.raises(ModelError, match=r"not in allowed_models.*fast, ollama/\*"):
            subject.ask(choice=choice)
    assert model.requests == []
    assert subject.names(ModelOptions("openai/dear")) == ["openai/dear"]


def test_the_agent_cannot_have_a_model_of_its_choosing_downloaded(gateway):
    subject = gateway(models={"tiny": "local/some/model"})
    assert subject.names(ModelOptions("tiny", by_agent=True)) == ["local/some/model"]
    with pytest.raises(ModelError, match="may not pick"):
        subject.names(ModelOptions("local/other/model", by_agent=True))


def test_an_alias_turns_guidance_on(gateway):
    subject = gateway(models={"weak": {"model": "qwen3:0.6b", "guided": True}})
    assert (
        subject.info(ModelOptions("weak")).small,
        subject.info(ModelOptions("qwen3:0.6b")).small,
    ) == (
        True,
        False,
    )


def test_diagnosis_has_a_row_for_each_model(gateway, wire):
    wire.routes["/api/tags"] = ollama_tags("here:latest")
    dotenv = {"OLLAMA_API_BASE": wire.url, "GROQ_API_KEY": "hidden-key"}
    subject = gateway(
        dotenv, model=["groq/a", "openai/b"], drafting_model=["ollama/here", "gone:1b"]
    )
    rows = subject.diagnose()
    assert [row[:2] for row in rows] == [
        ("model", True),
        ("model fallback", False),
        ("drafting model", True),
        ("drafting model fallback", False),
        ("embeddings", True),
    ]
    assert "OPENAI_API_KEY" in rows[1].detail
    assert "ollama pull gone:1b" in rows[3].detail
    assert "hidden-key" not in str(rows)
    assert {seen.path for seen in wire.seen} == {"/api/tags"}
