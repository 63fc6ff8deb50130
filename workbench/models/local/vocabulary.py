"""Carries a Hugging Face tokenizer and chat template over into a GGUF file."""

import json
import re
from pathlib import Path
from typing import Any

import gguf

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
