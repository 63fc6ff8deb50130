"""delegate_task and delegate_parallel: hand a task to a sub-agent, or to a bare model."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from jsonschema import Draft202012Validator, SchemaError
from markdown_it import MarkdownIt
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from planner.protocols import Json
from planner.references import as_text
from workbench.builtins.structured import ask_for_json
from workbench.errors import ToolError
from workbench.runs.context import CallContext
from workbench.workspace.formats.json import load_json
from workbench.workspace.settings.schema import Settings
from workbench.workspace.templates import Templates

MAX_TASKS = 20
MAX_SECONDS = 600
_SCHEMA_KEYWORDS = {"$schema", "$ref", "properties", "anyOf", "oneOf", "allOf", "enum"}
_JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")


class DelegatedTask(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task: str
    context: str = ""
    response_format: Literal["text", "json", "code", "markdown"] = "text"
    json_schema: str | dict[str, Json] | None = None
    provider: str | None = None
    model: str | None = None
    timeout: Annotated[int, Field(ge=10, le=MAX_SECONDS)] = 60
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.7
    use_tools: bool = True


def delegate_task(
    fields: dict[str, Json],
    ctx: CallContext,
    settings: Settings,
    templates: Templates,
    timeout: int | None = None,
) -> Json:
    """`timeout` is for a task that has none of its own."""
    task = _with_alias_options(_task(fields), settings)
    if not task.task.strip():
        raise ToolError("The task is empty. Say what the sub-agent is to do.")
    if timeout and fields.get("timeout") is None:
        task = task.model_copy(update={"timeout": timeout})
    schema = _schema(task.json_schema)
    options = replace(ctx.scope.model_options, temperature=task.temperature, timeout=task.timeout)
    if task.model or task.provider:
        options = replace(options, model=task.model, provider=task.provider, by_agent=True)
    prompt = templates.render("agents/task.j2", task=task, schema=schema).strip()
    with ctx.with_model(options).timeout(task.timeout) as timed:
        ask = timed.run_sub_agent if task.use_tools else timed.complete
        if task.response_format == "json" or schema:
            return ask_for_json(ask, prompt, schema, timed, templates)
        answer = as_text(ask(prompt))
    return _code_in(answer) if task.response_format == "code" else answer


def delegate_parallel(
    tasks: list[Json],
    timeout: int | None,
    ctx: CallContext,
    settings: Settings,
    templates: Templates,
) -> list[Json]:
    if not 1 <= len(tasks) <= MAX_TASKS:
        raise ToolError(f"Give from 1 to {MAX_TASKS} tasks, not {len(tasks)}.")
    if timeout is not None and not 1 <= timeout <= MAX_SECONDS:
        raise ToolError(f"timeout must be from 1 to {MAX_SECONDS} seconds, not {timeout}.")
    given = [each if isinstance(each, dict) else {"task": each} for each in tasks]
    run = partial(delegate_task, settings=settings, templates=templates, timeout=timeout)
    outcomes = ctx.parallel([partial(run, each) for each in given])
    if all(isinstance(outcome, ToolError) for outcome in outcomes):
        errors = " ".join(f"({number}) {error}" for number, error in enumerate(outcomes, 1))
        raise ToolError(f"Every task failed. {errors}")
    return [
        {"ok": False, "value": None, "error": str(outcome)}
        if isinstance(outcome, ToolError)
        else {"ok": True, "value": outcome, "error": None}
        for outcome in outcomes
    ]


def _task(fields: dict[str, Json]) -> DelegatedTask:
    try:
        return DelegatedTask.model_validate(
            {key: each for key, each in fields.items() if each is not None}
        )
    except ValidationError as invalid:
        problems = (f"{error['loc'][0]}: {error['msg']}" for error in invalid.errors())
        raise ToolError(f"The task is not valid. {'. '.join(problems)}.") from None


def _with_alias_options(task: DelegatedTask, settings: Settings) -> DelegatedTask:
    """An alias's own temperature and timeout replace the defaults."""
    for alias in settings.alias_chain(task.model or task.provider or ""):
        for key in ("temperature", "timeout"):
            at_default = getattr(task, key) == DelegatedTask.model_fields[key].default
            if at_default and getattr(alias, key) is not None:
                task = task.model_copy(update={key: getattr(alias, key)})
    return task


def _schema(given: str | dict[str, Json] | None) -> dict[str, Json]:
    """A JSON schema, or one made from a sketch such as `{"name": "string"}`."""
    if not given:
        return {}
    document = load_json(given, "json_schema") if isinstance(given, str) else given
    schema: dict[str, Json] = document if _is_schema(document) else _from_sketch(document)
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ToolError(f"json_schema is not a valid JSON schema: {error.message}") from None
    return schema


def _is_schema(document: Json) -> bool:
    """A sketch may have fields that are named `type` or `items`."""
    if not isinstance(document, dict):
        return False
    if _SCHEMA_KEYWORDS & document.keys() or document.get("type") in ("object", "array"):
        return True
    if any(value in _JSON_TYPES for key, value in document.items() if key != "type"):
        return False
    return document.get("type") in _JSON_TYPES or _is_schema(document.get("items"))


def _from_sketch(sketch: Json) -> dict[str, Json]:
    if isinstance(sketch, dict):
        properties = {key: _from_sketch(value) for key, value in sketch.items()}
        return {"type": "object", "properties": properties, "required": list(sketch)}
    if isinstance(sketch, list):
        return {"type": "array", "items": _from_sketch(sketch[0]) if sketch else {}}
    return {"type": sketch} if sketch in _JSON_TYPES else {}


def _code_in(answer: str) -> str:
    blocks = [token.content for token in MarkdownIt().parse(answer) if token.type == "fence"]
    return "\n".join(blocks) if blocks else answer
