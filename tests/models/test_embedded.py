import hashlib
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import pytest

pytest.importorskip("xllamacpp")

from tests.models.tiny_llama import byte_level_tokenizer, next_log_probabilities, write_model
from tests.models.wire import Answer
from tests.support import wait_until
from workbench.errors import ModelError
from workbench.models.local import embedded
from workbench.models.local.cache import ensure_converted
from workbench.models.local.embedded import Embedded, Server
from workbench.models.local.source import DEFAULT, FALLBACK, find_on_disk

pytestmark = pytest.mark.usefixtures("own_cache")

YES_OR_NO = {"enum": ["yes", "no"]}
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.fixture
def tiny(tmp_path):
    write_model(tmp_path / "tiny")
    return tmp_path / "tiny"


def converted(folder, quantisation="F16"):
    return ensure_converted("tiny", find_on_disk(f"{folder}:{quantisation}", folder), print)


def post(server, path, **body):
    headers = {"Authorization": f"Bearer {server.key}"}
    return httpx.post(server.address + path, json=body, headers=headers, timeout=120).json()


def publish(hub, repository, files):
    listing = {"id": repository, "siblings": [{"rfilename": name} for name in files]}
    hub.routes[f"/api/models/{repository}"] = Answer(listing)
    for name, content in files.items():
        headers = {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha256(content).hexdigest()}
        hub.routes[f"/{repository}/resolve/main/{name}"] = Answer(content, headers=headers)


def listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(address).port)) == 0


@pytest.mark.parametrize("scaling", [None, {"rope_type": "linear", "factor": 4.0}, LLAMA3])
def test_a_converted_model_computes_what_the_original_does(tmp_path, scaling):
    weights = write_model(tmp_path / "tiny", rope_scaling=scaling)
    tokens = list(range(5, 85, 2))
    with closing(Server(converted(tmp_path / "tiny"), 256)) as server:
        answer = post(server, "/completion", prompt=tokens, n_predict=1, n_probs=10, temperature=0)
    best = {
        top["id"]: top["logprob"] for top in answer["completion_probabilities"][0]["top_logprobs"]
    }
    expected = next_log_probabilities(weights, tokens, scaling)
    assert len(best) == 10
    assert best == pytest.approx({token: expected[token] for token in best}, abs=0.05)


def test_a_sentencepiece_vocabulary_merges_in_order_and_falls_back_to_bytes(tmp_path):
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), "bc", "ab", *"▁abc"]
    tokenizer = {
        "added_tokens": [{"id": n, "content": pieces[n], "special": True} for n in range(3)],
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {p: n for n, p in enumerate(pieces)},
        },
    }
    write_model(tmp_path / "tiny", tokenizer)
    with closing(Server(converted(tmp_path / "tiny"), 256)) as server:
        tokens = post(server, "/tokenize", content="abc!")["tokens"]
    assert [pieces[token] for token in tokens] == ["▁", "a", "bc", "<0x21>"]


def test_a_folder_answers_within_a_schema_quietly(gateway, tiny, capfd):
    subject = gateway(model="local/tiny")
    assert json.loads(subject.ask(schema=YES_OR_NO, temperature=0).text) in ("yes", "no")
    assert subject.info().small
    assert capfd.readouterr() == ("", "")


def test_a_long_prompt_and_a_picture_are_refused_clearly(gateway, tiny):
    subject = gateway(model="t", models={"t": {"model": "local/tiny", "context_window": 256}})
    with pytest.raises(ModelError, match="too long for the context window"):
        subject.ask("word " * 200)
    with pytest.raises(ModelError, match="lacks image_input"):
        subject.ask(images=("data:image/png;base64,",))


def test_conversion_happens_once_until_the_source_changes(tiny, own_cache):
    with ThreadPoolExecutor(3) as pool:
        [file] = set(pool.map(converted, [tiny] * 3))
    made = file.stat().st_mtime_ns
    assert converted(tiny).stat().st_mtime_ns == made
    write_model(tiny, rope_theta=10_000)
    assert converted(tiny) != file
    assert not list(own_cache.glob("*.partial"))


def test_a_damaged_cache_is_made_again(gateway, tiny):
    file = converted(tiny, "Q4_0")
    file.write_bytes(file.read_bytes()[:20_000])
    assert gateway(model="local/tiny:q4_0").ask(max_tokens=2, schema=YES_OR_NO).completion_tokens


def test_the_server_wants_its_key_and_comes_back_after_a_crash(tiny):
    with closing(Embedded(tiny.parent, dict, print)) as models:
        _, first = models.serve("tiny", 256)
        assert first.address.startswith("http://127.0.0.1:")
        assert httpx.post(f"{first.address}/completion", json={"prompt": "a"}).status_code == 401
        first.close()
        _, second = models.serve("tiny", 256)
        assert post(second, "/tokenize", content="ab")["tokens"] == [256]
    assert not second.alive


def test_the_server_ends_when_its_parent_is_killed(tiny):
    program = (
        "import sys; from workbench.models.local.embedded import Server\n"
        "server = Server(sys.argv[1], 256); print(server.address, flush=True); input()"
    )
    command = [sys.executable, "-c", program, converted(tiny)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        address = parent.stdout.readline().decode().strip()
        assert listening(address)
        parent.kill()
    wait_until(lambda: not listening(address))


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda f: write_model(f, model_type="mamba"), "architecture is mamba"),
        (lambda f: write_model(f, rope_scaling={"rope_type": "yarn"}), "rope scaling, yarn"),
        (lambda f: write_model(f, {**byte_level_tokenizer(), "pre_tokenizer": None}), "splits"),
        (lambda f: (f / "tokenizer_config.json").write_text("{}"), "no chat template"),
        (lambda f: (f / "tokenizer.json").write_text("[]"), "malformed"),
        (lambda f: (f / "tokenizer.json").unlink(), "lacks tokenizer.json"),
        (lambda f: (f / "model.safetensors").write_text("version 1"), "not a safetensors file"),
        (lambda f: (f / "model.safetensors").unlink(), "neither a .gguf"),
        (lambda f: (f / "other.gguf").write_text("not a model"), "llama.cpp cannot load"),
    ],
)
def test_a_model_that_cannot_run_says_why(gateway, tiny, own_cache, spoil, expected):
    spoil(tiny)
    with pytest.raises(ModelError, match=expected):
        gateway(model="local/tiny").ask()
    assert not [*own_cache.glob("*.gguf"), *own_cache.glob("*.partial")]


@pytest.mark.parametrize("name", ["./missing", "missing.gguf", "models/missing.gguf"])
def test_a_path_that_is_not_there_is_not_looked_for_on_the_hub(gateway, own_hub, name):
    with pytest.raises(ModelError, match=r"not a \.gguf file, a folder or a hub repository"):
        gateway(model=f"local/{name}").ask()
    assert own_hub.seen == []


def test_without_the_extra_it_says_what_to_install(gateway, monkeypatch):
    monkeypatch.setattr(embedded, "PACKAGES", ("not_installed",))
    with pytest.raises(ModelError, match="'local' extra"):
        gateway(model="local").ask()


def test_one_gguf_of_the_default_is_downloaded_and_then_the_hub_is_left_alone(
    gateway, own_hub, tiny
):
    files = {"m-Q2_K.gguf": b"no", "m-Q4_K_M.gguf": converted(tiny).read_bytes()}
    publish(own_hub, DEFAULT, files)
    assert gateway(model="local").ask(schema=YES_OR_NO, max_tokens=2).model == f"local/{DEFAULT}"
    assert not any("Q2_K" in seen.path for seen in own_hub.seen)
    own_hub.seen.clear()
    assert gateway(model="local").info().small
    assert own_hub.seen == []


def test_when_the_hub_refuses_the_default_the_fallback_comes_with_a_warning(
    gateway, own_hub, tiny, notices
):
    own_hub.routes[f"/api/models/{DEFAULT}"] = Answer({}, 403)
    publish(
        own_hub,
        FALLBACK.partition(":")[0],
        {file.name: file.read_bytes() for file in tiny.iterdir()},
    )
    assert gateway(model="local").ask(schema=YES_OR_NO, max_tokens=2).model == f"local/{FALLBACK}"
    assert "only manages simple goals" in notices[0]
    assert "(0.00 GB)" in notices[1]


@pytest.mark.hub
def test_the_smallest_real_model_answers_sensibly_and_within_a_schema(gateway):
    subject = gateway(model=f"local/{SMALLEST}")
    question = "What is the capital of France?"
    assert "Paris" in subject.ask(question, temperature=0, max_tokens=20).text
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Rome", "Paris"]}},
        "required": ["city"],
        "additionalProperties": False,
    }
    assert json.loads(subject.ask(question, schema=schema, temperature=0).text) == {"city": "Paris"}


@pytest.mark.hub
def test_a_real_tokenizer_survives_conversion_and_prompts_are_cached(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    text = "<|im_start|>It's 12345 naïve 日本語 🙂\n\n    def f(x): return {'a': 1.50}<|im_end|>"
    with closing(Embedded(tmp_path, dict, print)) as models:
        _, server = models.serve(SMALLEST, 512)
        tokens = post(server, "/tokenize", content=text)["tokens"]
        post(server, "/completion", prompt=text, n_predict=1)
        again = post(server, "/completion", prompt=f"{text} more", n_predict=1)
    file = find_on_disk(SMALLEST, tmp_path).folder / "tokenizer.json"
    assert tokens == tokenizers.Tokenizer.from_file(str(file)).encode(text).ids
    assert again["timings"]["cache_n"] >= len(tokens)
