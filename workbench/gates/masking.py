"""Makes a verdict fit to store: no declared secret, and nothing of unbounded size."""

import json
from collections.abc import Mapping
from dataclasses import replace

from planner.protocols import Json
from workbench.gates.verdict import Verdict
from workbench.runs.secrets import SHORTEST_SECRET, redact

LONGEST_MESSAGE = 1500
LONGEST_VALUE = 8000
LONGEST_OUTPUT = 64_000
MOST_FINDINGS = 100


def masked(verdict: Verdict, secrets: Mapping[str, str]) -> Verdict:
    def text(raw: str, limit: int = LONGEST_MESSAGE) -> str:
        safe = _without_fragments(redact(raw, secrets)[0], secrets)
        safe = safe.encode(errors="backslashreplace").decode()
        return safe if len(safe) <= limit else f"{safe[:limit]}... ({len(safe):,} characters)"

    def value(raw: Json) -> Json:
        safe = redact(raw, secrets)[0]
        spelled = json.dumps(safe, ensure_ascii=False)
        return safe if (shown := text(spelled, LONGEST_VALUE)) == spelled else shown

    findings = [
        each.model_copy(update={"message": text(each.message), "fix": text(each.fix)})
        for each in verdict.findings[:MOST_FINDINGS]
    ]
    calls = [
        each.model_copy(
            update={
                "args": {text(name): value(given) for name, given in each.args.items()},
                "old": value(each.old),
                "new": value(each.new),
                "old_error": each.old_error and text(each.old_error),
                "new_error": each.new_error and text(each.new_error),
                "files": tuple(map(text, each.files[:MOST_FINDINGS])),
            }
        )
        for each in verdict.calls
    ]
    output = text(verdict.output, LONGEST_OUTPUT)
    return replace(verdict, findings=tuple(findings), calls=tuple(calls), output=output)


def _without_fragments(text: str, secrets: Mapping[str, str]) -> str:
    """pytest shortens a long value to its two ends, with three dots between them."""
    for secret in secrets.values() if "..." in text else ():
        sizes = range(min(len(secret), 200), SHORTEST_SECRET - 1, -1)
        ends = [each for size in sizes for each in (f"{secret[:size]}...", f"...{secret[-size:]}")]
        for end in ends:
            text = text.replace(end, "...")
    return text
