"""A two-layer Llama with random weights, and its forward pass as transformers defines it."""

import json
import math

import numpy as np

WIDTH, HEADS, KEY_HEADS, LAYERS, INNER, THETA = 64, 4, 2, 2, 96, 500.0
HEAD = WIDTH // HEADS
TEMPLATE = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}assistant:"


def byte_level_tokenizer():
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    pieces = [*map(chr, plain), *(chr(256 + n) for n in range(256 - len(plain))), "ab", "</s>"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    return {
        "added_tokens": [{"id": vocabulary["</s>"], "content": "</s>", "special": True}],
        "pre_tokenizer": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["a b"]},
    }


def write_model(folder, tokenizer=None, **config):
    """Returns the weights."""
    tokenizer = tokenizer or byte_level_tokenizer()
    size = len(tokenizer["model"]["vocab"]) + 3
    shapes = {"model.embed_tokens": (size, WIDTH), "model.norm": (WIDTH,), "lm_head": (size, WIDTH)}
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (KEY_HEADS * HEAD, WIDTH),
        "self_attn.v_proj": (KEY_HEADS * HEAD, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (INNER, WIDTH),
        "mlp.up_proj": (INNER, WIDTH),
        "mlp.down_proj": (WIDTH, INNER),
    }
    shapes |= {f"model.layers.{n}.{k}": shape for n in range(LAYERS) for k, shape in layer.items()}
    random = np.random.default_rng(0)
    weights, header, data = {}, {}, b""
    for name, shape in shapes.items():
        values = random.normal(len(shape) == 1, 0.2, shape).astype(np.float32)
        upper_halves = (values.view(np.uint32) >> 16).astype("<u2")
        weights[name] = (upper_halves.astype(np.uint32) << 16).view(np.float32)
        offsets = [len(data), len(data) + upper_halves.nbytes]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += upper_halves.tobytes()
    head = json.dumps(header).encode()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
    documents = {
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"chat_template": TEMPLATE, "eos_token": "</s>"},
        "config.json": {
            "model_type": "llama",
            "hidden_size": WIDTH,
            "intermediate_size": INNER,
            "num_hidden_layers": LAYERS,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KEY_HEADS,
            "vocab_size": size,
            "max_position_embeddings": 512,
            "rope_theta": THETA,
            **config,
        },
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    return weights


def next_log_probabilities(weights, tokens, scaling):
    count = len(tokens)
    frequencies = [_scaled(THETA ** (-n / HEAD), scaling) for n in range(0, HEAD, 2)]
    angles = np.tile(np.outer(range(count), frequencies), 2)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weights[name]

    def heads(x, name):
        split = (x @ weights[name].T).reshape(count, -1, HEAD).swapaxes(0, 1)
        return np.repeat(split, HEADS // len(split), axis=0)

    def rotate(x):
        first, second = np.split(x, 2, axis=-1)
        return x * np.cos(angles) + np.concatenate([-second, first], axis=-1) * np.sin(angles)

    x = weights["model.embed_tokens"][tokens]
    for layer in (f"model.layers.{n}" for n in range(LAYERS)):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(h, f"{layer}.self_attn.{part}_proj") for part in "qkv")
        attention = np.tril(np.exp(rotate(q) @ rotate(k).swapaxes(1, 2) / math.sqrt(HEAD)))
        mixed = (attention / attention.sum(-1, keepdims=True) @ v).swapaxes(0, 1)
        x = x + mixed.reshape(count, WIDTH) @ weights[f"{layer}.self_attn.o_proj"].T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ weights[f"{layer}.mlp.{part}_proj"].T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[f"{layer}.mlp.down_proj"].T
    logits = norm(x[-1], "model.norm") @ weights["lm_head"].T
    return logits - np.log(np.exp(logits).sum())


def _scaled(frequency, scaling):
    if not scaling:
        return frequency
    slowed = frequency / scaling["factor"]
    if scaling["rope_type"] == "linear":
        return slowed
    turns = scaling["original_max_position_embeddings"] * frequency / (2 * math.pi)
    ends = [scaling["low_freq_factor"], scaling["high_freq_factor"]]
    return np.interp(turns, ends, [slowed, frequency])
