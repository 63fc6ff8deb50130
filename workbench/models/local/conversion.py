"""Turns the safetensors of a Llama, SmolLM3 or Granite model into one quantised GGUF file."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


def write_vocabulary(writer: Any, folder: Path, size: int, architecture: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    model = tokenizer["model"]
    if model.get("type") != "BPE":
        raise ValueError(f"its tokenizer is {model.get('type')}, not BPE")
    sentencepiece = bool(model.get("byte_fallback"))

    # The embedding matrix may have more rows than the tokenizer has tokens.
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in model["vocab"].items():
        is_byte = sentencepiece and _BYTE.fullmatch(text)
        tokens[index] = text
        kinds[index] = gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", []):
        if (index := added["id"]) < size:
            tokens[index] = added["content"]
            kinds[index] = (
                gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
            )

    writer.add_tokenizer_model("llama" if sentencepiece else "gpt2")
    rule = "default" if sentencepiece else _splitting_rule(tokenizer, architecture)
    writer.add_tokenizer_pre(rule)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    if sentencepiece:
        # llama.cpp merges the best-scored pair first, and such tokens are numbered in merge order.
        writer.add_token_scores([-float(index) for index in range(size)])

    special = gguf.SpecialVocab(folder, load_merges=not sentencepiece, n_vocab=size)
    if (own := Path(__file__).with_name(f"{architecture}.jinja")).exists():
        special.chat_template = own.read_text()
    if not special.chat_template:
        raise ValueError("it has no chat template, so it is not an instruction-tuned model")
    special.add_to_gguf(writer, quiet=True)


def _splitting_rule(tokenizer: dict[str, Any], architecture: str) -> str:
    """llama.cpp's name for the way that text is cut up before merging."""
    whole = tokenizer.get("pre_tokenizer") or {}
    stages = whole.get("pretokenizers", [whole])
    match stages:
        case [{"type": "ByteLevel"}]:
            return "refact" if architecture == "granite" else "gpt-2"
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]:
            return "smollm"
        case [{"type": "Split", "pattern": {"Regex": str(rule)}}, {"type": "ByteLevel"}] if (
            rule.startswith("(?i:'s|'t|") and r"\p{L}+|\p{N}{1,3}|" in rule
        ):
            return "llama-bpe"
    # A guess would load, and then answer badly with no sign of why.
    raise ValueError("its tokenizer splits text in a way that is not known here")


_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    kind: str
    file: Path
    offset: int

    def read(self) -> NDArray[np.float32]:
        count = math.prod(self.shape)
        raw = np.fromfile(self.file, _STORED_AS[self.kind], count, offset=self.offset)
        if raw.size != count:
            raise ValueError(f"{self.file.name} is cut short")
        if self.kind == "BF16":
            # A bfloat16 is the upper half of a float32.
            raw = (raw.astype(np.uint32) << 16).view(np.float32)
        return raw.astype(np.float32, copy=False).reshape(self.shape)


def list_tensors(file: Path) -> list[Tensor]:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if not 0 < length < file.stat().st_size:
            raise ValueError(f"{file.name} is not a safetensors file")
        header = json.loads(stream.read(length))
    header.pop("__metadata__", None)
    if strange := {entry["dtype"] for entry in header.values()} - _STORED_AS.keys():
        raise ValueError(f"its weights are stored as {', '.join(sorted(strange))}")
    start = 8 + length
    return [
        Tensor(name, tuple(entry["shape"]), entry["dtype"], file, start + entry["data_offsets"][0])
        for name, entry in header.items()
    ]


_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
    "granite": gguf.MODEL_ARCH.GRANITE,
}


class _Config(BaseModel):
    model_type: str
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    vocab_size: int
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    rope_theta: float = 10_000
    rope_scaling: dict[str, Any] | None = None
    rope_parameters: dict[str, Any] | None = None
    attention_multiplier: float = 1
    embedding_multiplier: float = 1
    residual_multiplier: float = 1
    logits_scaling: float = 1

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def rope(self) -> dict[str, Any]:
        """The same facts, wherever this version of transformers put them."""
        given = self.rope_parameters or self.rope_scaling or {}
        return {"rope_theta": self.rope_theta, "rope_type": given.get("type", "default"), **given}


def convert(folder: Path, weights: Sequence[Path], output: Path, quantisation: str) -> None:
    """Raises ValueError, with a reason about "it", for a model that cannot be converted."""
    config = _read_config(folder)
    tensors = _named_for_gguf([t for file in weights for t in list_tensors(file)], config)
    kinds = {name: _storage(name, tensor, quantisation) for name, tensor in tensors.items()}
    writer = gguf.GGUFWriter(output, config.model_type)
    try:
        _write_shape(writer, config)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantisation}"])
        write_vocabulary(writer, folder, config.vocab_size, config.model_type)
        rope_factors = _write_rope(writer, config)

        # Every tensor is announced before any is written, so only one is in memory at a time.
        for name, tensor in tensors.items():
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kinds[name]))
            writer.add_tensor_info(name, tensor.shape, np.dtype("f4"), size, kinds[name])
        if rope_factors is not None:
            writer.add_tensor_info(
                "rope_freqs.weight", rope_factors.shape, rope_factors.dtype, rope_factors.nbytes
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tensors.items():
            values = tensor.read()
            if ".attn_q." in name:
                values = _interleave_halves(values, config.num_attention_heads)
            elif ".attn_k." in name:
                values = _interleave_halves(values, config.key_heads)
            writer.write_tensor_data(gguf.quantize(values, kinds[name]))
        if rope_factors is not None:
            writer.write_tensor_data(rope_factors)
    finally:
        writer.close()


def _read_config(folder: Path) -> _Config:
    raw = json.loads((folder / "config.json").read_bytes())
    architecture = raw.get("model_type") if isinstance(raw, dict) else None
    if architecture not in _ARCHITECTURES:
        known = ", ".join(_ARCHITECTURES)
        raise ValueError(f"its architecture is {architecture}, and only {known} are converted")
    try:
        return _Config.model_validate(raw)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"config.json: {problem['loc'][0]}: {problem['msg']}") from error


def _named_for_gguf(tensors: Sequence[Tensor], config: _Config) -> dict[str, Tensor]:
    names = gguf.get_tensor_name_map(_ARCHITECTURES[config.model_type], config.num_hidden_layers)
    named = {}
    for tensor in tensors:
        if tensor.name.endswith("rotary_emb.inv_freq"):
            continue
        if not (name := names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))):
            raise ValueError(f"its tensor {tensor.name} is not part of a {config.model_type} model")
        named[name] = tensor
    return named


def _storage(name: str, tensor: Tensor, quantisation: str) -> Any:
    types = gguf.GGMLQuantizationType
    if len(tensor.shape) == 1:
        return types.F32
    if quantisation == "F16" or tensor.shape[-1] % 32:
        return types.F16
    # Errors in these two go straight into the choice of token.
    if name in ("token_embd.weight", "output.weight"):
        return types.Q8_0
    return types[quantisation]


def _write_shape(writer: Any, config: _Config) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.key_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if config.model_type == "granite":
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)


def _write_rope(writer: Any, config: _Config) -> NDArray[np.float32] | None:
    """Returns the divisor of each frequency, for the one kind of scaling that needs a tensor."""
    rope = config.rope
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(rope["rope_theta"])
    match rope["rope_type"]:
        case "default":
            return None
        case "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(rope["factor"])
            return None
        case "llama3":
            exponents = np.arange(0, config.head_size, 2) / config.head_size
            wavelengths = 2 * np.pi * rope["rope_theta"] ** exponents
            turns = rope["original_max_position_embeddings"] / wavelengths
            low, high = rope["low_freq_factor"], rope["high_freq_factor"]
            kept = np.clip((turns - low) / (high - low), 0, 1)
            return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), dtype=np.float32)
    raise ValueError(f"its rope scaling, {rope['rope_type']}, is not converted")


def _interleave_halves(values: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    halves = values.reshape(heads, 2, -1, *values.shape[1:])
    return halves.swapaxes(1, 2).reshape(values.shape)
