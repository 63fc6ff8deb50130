"""Converts requests to the chat-completions format that litellm takes, and replies back."""

import hashlib
import json
import re
import secrets
from collections.abc import Mapping, Sequence

from planner.messages import Json, Message, Reply, Request, ToolCall, ToolResult
from workbench.models.target import Target

# By name, since resellers and proxies serve these models with the same limit.
_ONLY_LISTED_KEYS = re.compile(r"anthropic|claude|gemini", re.IGNORECASE)
_DEFINITIONS = ("$defs", "definitions")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", *_DEFINITIONS)
_LITERALS = ("const", "default", "enum", "examples")
_MAX_INLINED = 200
"""Definitions that each use the next one twice would otherwise grow exponentially."""

_MAX_CACHE_MARKS = 4
_MISTRAL = re.compile(r"(mis|mix|minis|magis|codes|devs|pix)tral", re.IGNORECASE)
_THOUGHT = "__thought__"
"""litellm appends this and Gemini's signature to a call's id."""
_TAKES_REASONING = {
    "deepseek",
    "hosted_vllm",
    "minimax",
    "moonshot",
    "ollama_chat",
    "openai",
    "openrouter",
    "zai",
}
"""These want `reasoning_content` back with a tool call. Others, such as Groq, refuse the field."""
_CALL_MARKUP = re.compile(r"<(function|tool_call|\|python_tag\|)|\"(arguments|parameters)\"\s*:")
_TAGGED_CALL = re.compile(
    r"<function=([\w.-]+)[^{<]*(.*?)>?\s*(?:</function>|(?=<function)|\Z)", re.S
)
_JSON_CALL = re.compile(r'"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*')


def can_follow(target: Target, schema: Json) -> bool:
    """Claude and Gemini write only the keys that a schema lists, and give no error about it.

    Constrained to an object with free keys, such as a new tool's `args`, they can send only `{}`.
    """
    if target.options.structured_output is not None:
        return target.options.structured_output
    return not (_ONLY_LISTED_KEYS.search(target.model) and _has_free_keys(schema))


def function_parameters(schema: Mapping[str, Json]) -> dict[str, Json]:
    """A copy without `x-` keywords and with definitions inlined, since Ollama drops `$ref`.

    A recursive reference stays, along with the definitions.
    """
    definitions = {
        f"#/{key}/{name}": definition
        for key in _DEFINITIONS
        for name, definition in schema.get(key, {}).items()
        if isinstance(definition, Mapping)
    }
    inlined: list[str] = []
    unresolved: list[str] = []

    def convert(node: Json, inside: tuple[str, ...] = ()) -> Json:
        if isinstance(node, list | tuple):
            return [convert(item, inside) for item in node]
        if not isinstance(node, Mapping):
            return node
        if isinstance(reference := node.get("$ref"), str):
            if reference in definitions and reference not in inside and len(inlined) < _MAX_INLINED:
                inlined.append(reference)
                siblings = {key: value for key, value in node.items() if key != "$ref"}
                return convert({**definitions[reference], **siblings}, (*inside, reference))
            unresolved.append(reference)
        converted = {}
        for key, value in node.items():
            if key in _SCHEMAS_BY_NAME and isinstance(value, Mapping):
                converted[key] = {name: convert(each, inside) for name, each in value.items()}
            elif not key.startswith("x-"):
                converted[key] = value if key in _LITERALS else convert(value, inside)
        return converted

    body = convert({key: value for key, value in schema.items() if key not in _DEFINITIONS})
    if unresolved:
        used = {key: schema[key] for key in _DEFINITIONS if key in schema}
        body |= convert(used, tuple(definitions))
    return {"type": "object", "properties": {}, **body}


def _has_free_keys(schema: Json) -> bool:
    if isinstance(schema, list):
        return any(map(_has_free_keys, schema))
    if not isinstance(schema, dict):
        return False
    kind = schema.get("type")
    is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
    others = schema.get("additionalProperties", not schema.get("properties"))
    return (is_object and others is not False) or _has_free_keys(list(schema.values()))


def encode_request(request: Request, model: str, *, cache_marks: bool) -> dict[str, Json]:
    """litellm's arguments. All are copies, since it rewrites some of them in place."""
    arguments: dict[str, Json] = {
        "messages": _encode_messages(request.messages, model, cache_marks),
        "temperature": request.temperature,
        "max_tokens": request.max_tokens,
        "stop": list(request.stop) or None,
    }
    if request.schema:
        # Strict mode would make every optional argument of every tool required.
        described = {"name": "reply", "schema": dict(request.schema), "strict": False}
        arguments["response_format"] = {"type": "json_schema", "json_schema": described}
    if request.functions:
        declared = [
            {
                "name": _wire_name(function.name),
                "description": function.description,
                "parameters": function_parameters(function.parameters),
            }
            for function in request.functions
        ]
        arguments["tools"] = [{"type": "function", "function": each} for each in declared]
        arguments["tool_choice"] = "required" if request.must_call else None
    given = {name: value for name, value in arguments.items() if value is not None}
    return dict(json.loads(to_valid_utf8(json.dumps(given, ensure_ascii=False))))


def decode_message(message: Json, request: Request, model: str, provider: str) -> Reply:
    """`message` is litellm's, as a dict. The caller adds the usage."""
    names = {_wire_name(function.name): function.name for function in request.functions}
    taken = {p.id for each in request.messages for p in each.parts if isinstance(p, ToolCall)}
    calls, call_fields = [], {}
    for call in message.get("tool_calls") or ():
        call_id = (call.get("id") or "").partition(_THOUGHT)[0]
        if not call_id or call_id in taken:
            call_id = new_call_id()
        taken.add(call_id)
        name, arguments = call["function"].get("name") or "", call["function"].get("arguments")
        calls.append(ToolCall(call_id, names.get(name, name), _parse_arguments(arguments)))
        # Gemini's signature is in the first, or in the second behind its OpenAI-style endpoint.
        if fields := _pick(call, "provider_specific_fields", "extra_content"):
            call_fields[call_id] = fields
    specific = message.get("provider_specific_fields") or {}
    echo = _pick(message, "thinking_blocks", "reasoning_items") | _pick(
        specific, "reasoning_details"
    )
    if signatures := _pick(specific, "thought_signatures"):
        echo["provider_specific_fields"] = signatures
    if calls and provider in _TAKES_REASONING:
        echo |= _pick(message, "reasoning_content")
    data = {"model": model, "message": echo, "calls": call_fields}
    return Reply(
        text=message.get("content") or "",
        model=model,
        reasoning=message.get("reasoning_content") or "",
        tool_calls=tuple(calls),
        provider_data=data if echo or call_fields else None,
    )


def parse_generation(text: str) -> dict[str, Json] | None:
    """A model's raw output as a message. None if it holds a call whose name cannot be read."""
    calls = _TAGGED_CALL.findall(text)
    for match in () if calls else _JSON_CALL.finditer(text):
        try:
            calls.append((match[1], json.JSONDecoder().raw_decode(text, match.end())[0]))
        except ValueError:
            calls.append((match[1], text[match.end() :]))
    if calls:
        return {"tool_calls": [{"function": {"name": n, "arguments": a}} for n, a in calls]}
    return None if _CALL_MARKUP.search(text) or not text.strip() else {"content": text}


def new_call_id() -> str:
    return secrets.token_hex(5)[:9]


def to_valid_utf8(text: str) -> str:
    """Replaces lone surrogates, which come from file names and JSON escapes."""
    return text.encode(errors="replace").decode()


def _encode_messages(messages: Sequence[Message], model: str, cache_marks: bool) -> list[Json]:
    marked = [index for index, message in enumerate(messages) if message.cache and cache_marks]
    # The first mark covers the tools and the system prompt; the last ones cover the most.
    marked = marked[:1] + marked[1:][1 - _MAX_CACHE_MARKS :]
    ids = _WireIds(model)
    encoded: list[Json] = []
    for index, message in enumerate(messages):
        for each in _encode_message(message, model, ids):
            after_result = encoded and encoded[-1]["role"] == "tool"
            if after_result and each["role"] == "user" and _MISTRAL.search(model):
                # Mistral refuses a user's message that directly follows a result.
                encoded.append({"role": "assistant", "content": "I have the results."})
            encoded.append(each)
        if index in marked:
            _mark_for_cache(encoded[-1])
    return encoded


class _WireIds:
    """Gives each call an id that the model accepts and that no other call in the request has."""

    def __init__(self, model: str) -> None:
        self._valid = re.compile(r"[a-zA-Z0-9]{9}" if _MISTRAL.search(model) else r"[!-~]{1,40}")
        self._latest: dict[str, str] = {}
        self._taken: set[str] = set()

    def of_call(self, call: ToolCall) -> str:
        wire_id = call.id
        while wire_id in self._taken or not self._valid.fullmatch(wire_id):
            wire_id = _short_hash(wire_id)
        self._taken.add(wire_id)
        self._latest[call.id] = wire_id
        return wire_id

    def of_result(self, result: ToolResult) -> str:
        return self._latest.get(result.call_id, result.call_id)


def _encode_message(message: Message, model: str, ids: _WireIds) -> list[Json]:
    results = [
        {"role": "tool", "tool_call_id": ids.of_result(part), "content": part.text}
        for part in message.parts
        if isinstance(part, ToolResult)
    ]
    if results and not message.text and not message.images:
        return results
    encoded: dict[str, Json] = {"role": message.role, "content": message.text}
    if message.images:
        texts = [{"type": "text", "text": message.text}] if message.text else []
        images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
        encoded["content"] = [*texts, *images]
    data = message.provider_data
    # A signature is valid only for the model that made it.
    if not data or data.get("model") != model:
        data = {"message": {}, "calls": {}}
    calls = [
        {
            "id": ids.of_call(part),
            "type": "function",
            "function": {"name": _wire_name(part.name), "arguments": _dump_arguments(part)},
            **data["calls"].get(part.id, {}),
        }
        for part in message.parts
        if isinstance(part, ToolCall)
    ]
    if calls:
        encoded["tool_calls"] = calls
        if "gemini" in model and not encoded["content"]:
            # litellm would send an empty text part, which Gemini refuses.
            encoded["content"] = None
    return [*results, encoded | data["message"]]


def _mark_for_cache(encoded: dict[str, Json]) -> None:
    last = encoded
    if encoded.get("tool_calls"):
        last = encoded["tool_calls"][-1]
    elif encoded["role"] != "tool":
        if not encoded["content"]:
            return
        if isinstance(encoded["content"], str):
            encoded["content"] = [{"type": "text", "text": encoded["content"]}]
        last = encoded["content"][-1]
    last["cache_control"] = {"type": "ephemeral"}


def _parse_arguments(arguments: Json) -> Json:
    if not isinstance(arguments, str):
        return arguments or {}
    try:
        parsed = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments
    return {} if parsed is None else parsed if isinstance(parsed, dict) else arguments


def _dump_arguments(call: ToolCall) -> str:
    # Providers refuse a history in which a call's arguments are not an object.
    arguments = call.arguments
    if not isinstance(arguments, Mapping):
        arguments = {"invalid_json": arguments}
    return json.dumps(dict(arguments), ensure_ascii=False)


def _wire_name(name: str) -> str:
    if re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name):
        return name
    return f"_{re.sub(r'[^a-zA-Z0-9_-]', '_', name)[:53]}_{_short_hash(name)}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]


def _pick(fields: Mapping[str, Json], *names: str) -> dict[str, Json]:
    return {name: fields[name] for name in names if fields.get(name)}
