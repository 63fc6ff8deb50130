"""deep_think: a beam search over approaches, repeated until the model is confident."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field

from planner.messages import Message, Request
from planner.protocols import Json
from workbench.builtins.structured import ask_for_json
from workbench.errors import ToolError
from workbench.runs.context import CallContext
from workbench.workspace.templates import Templates

CONFIDENT = 0.85
Shape = TypeVar("Shape", bound=BaseModel)


class Approach(BaseModel):
    name: str
    idea: str


class Branches(BaseModel):
    approaches: Annotated[list[Approach], Field(min_length=1)]


class Development(BaseModel):
    plan: str
    execution: str
    observation: str
    reflection: str


class Assessment(BaseModel):
    scores: list[Annotated[float, Field(ge=0, le=10)]]
    reflection: str
    solution: str
    confidence: Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Candidate:
    approach: Approach
    development: Development | None
    error: str | None = None
    score: float | None = None


@dataclass(frozen=True)
class Iteration:
    paths: list[Candidate]
    verdict: Assessment


def deep_think(
    task: str,
    context: str,
    max_iterations: int,
    num_branches: int,
    beam_width: int,
    ctx: CallContext,
    templates: Templates,
) -> dict[str, Json]:
    if not task.strip():
        raise ToolError("The task is empty. Say what to think about.")
    for name, value, low, high in (
        ("max_iterations", max_iterations, 1, 5),
        ("num_branches", num_branches, 2, 5),
        ("beam_width", beam_width, 1, 3),
    ):
        if not low <= value <= high:
            raise ToolError(f"{name} must be from {low} to {high}, not {value}.")
    ctx = ctx.with_model(replace(ctx.scope.model_options, needs=frozenset({"reasoning"})))
    search = _BeamSearch(task, context, num_branches, beam_width, templates)
    for number in range(1, max_iterations + 1):
        confidence = search.iterate(ctx).confidence
        ctx.progress(f"iteration {number}: confidence {confidence:.0%}")
        if confidence >= CONFIDENT:
            break
    return search.result()


class _BeamSearch:
    def __init__(
        self, task: str, context: str, branches: int, beam_width: int, templates: Templates
    ) -> None:
        self._templates = templates
        self._problem = {"task": task, "context": context}
        self._branches, self._beam_width = branches, beam_width
        self._iterations: list[Iteration] = []

    def iterate(self, ctx: CallContext) -> Assessment:
        last = self._iterations[-1].verdict if self._iterations else None
        beam = self._beam()
        branches = self._ask("branch", Branches, ctx, count=self._branches, beam=beam, last=last)
        approaches = branches.approaches[: self._branches]
        outcomes = ctx.parallel(
            [partial(self._ask, "develop", Development, approach=each) for each in approaches]
        )
        tried = list(zip(approaches, outcomes, strict=True))
        developed = [
            Candidate(each, found) for each, found in tried if isinstance(found, Development)
        ]
        failed = [
            Candidate(each, None, str(why)) for each, why in tried if isinstance(why, ToolError)
        ]
        if not developed:
            raise ToolError(f"No approach could be developed. {failed[0].error}")
        verdict = self._ask("converge", Assessment, ctx, paths=developed, beam=beam)
        scored = [
            replace(path, score=score)
            for path, score in zip(developed, verdict.scores, strict=True)
        ]
        self._iterations.append(Iteration(scored + failed, verdict))
        return verdict

    def result(self) -> dict[str, Json]:
        best = max(reversed(self._iterations), key=lambda each: each.verdict.confidence).verdict
        report = self._templates.render(
            "reasoning/report.j2", **self._problem, iterations=self._iterations, best=best
        )
        return {
            "solution": best.solution,
            "confidence": best.confidence,
            "iterations": [
                {
                    "approaches": [
                        {**path.approach.model_dump(), "score": path.score, "error": path.error}
                        for path in each.paths
                    ],
                    "reflection": each.verdict.reflection,
                    "confidence": each.verdict.confidence,
                }
                for each in self._iterations
            ],
            "report": report.strip(),
        }

    def _beam(self) -> list[Candidate]:
        paths = [path for each in self._iterations for path in each.paths if path.development]
        return sorted(paths, key=lambda path: -(path.score or 0))[: self._beam_width]

    def _ask(self, phase: str, shape: type[Shape], ctx: CallContext, **variables: Json) -> Shape:
        prompt = self._templates.render(f"reasoning/{phase}.j2", **self._problem, **variables)
        asked = accepted = shape.model_json_schema()
        if shape is Assessment:
            asked = accepted = _exactly(len(variables["paths"]), "scores", shape)
        elif shape is Branches:
            # A model that cannot be held to the count still gives approaches worth developing.
            asked = _exactly(self._branches, "approaches", shape)

        def ask(text: str) -> str:
            return ctx.complete(Request([Message.user(text)], asked))

        return shape.model_validate(ask_for_json(ask, prompt, accepted, ctx, self._templates))


def _exactly(count: int, field: str, shape: type[BaseModel]) -> dict[str, Json]:
    schema = shape.model_json_schema()
    schema["properties"][field] |= {"minItems": count, "maxItems": count}
    return schema
