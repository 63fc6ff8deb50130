"""Turns the safetensors of a Llama, SmolLM3 or Granite model into one quantised GGUF file."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from workbench.models.local.tensors import Tensor, list_tensors
from workbench.models.local.vocabulary import write_vocabulary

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
