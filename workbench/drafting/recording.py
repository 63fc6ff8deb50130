"""Records a regression test for a small model's tool, on files that the model makes up.

The test shows that the tool runs and notices a later change. It does not show that it is right.
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from planner.messages import Message, Request
from planner.previews import escape_tags
from planner.protocols import Json
from workbench.drafting.drafter import Drafter, DraftTask, Files
from workbench.drafting.replies import first_block
from workbench.drafting.samples import Sample
from workbench.workspace.disk import write_folder

_TRIES = 3
_REPLY_TOKENS = 350


def record_test(
    drafter: Drafter,
    task: DraftTask,
    files: Files,
    samples: Sequence[Sample],
    call: Mapping[str, Json],
) -> str | None:
    """None if the tool fails on every made-up input."""
    for attempt in range(_TRIES):
        inputs: dict[str, bytes] = {}
        for sample in samples:
            inputs[sample.path] = _make_up(drafter, sample, inputs, attempt)
        with tempfile.TemporaryDirectory(prefix="workbench-example-") as parent:
            write_folder(work := Path(parent, "work"), files=inputs)
            run = drafter.dry_run(task, files, call, work)
        if run.error is None and run.value is not None:
            test = drafter.render("test_recorded.py", inputs=inputs, args=call, value=run.value)
            return test + "\n"
    return None


def _make_up(drafter: Drafter, sample: Sample, others: Mapping[str, bytes], attempt: int) -> bytes:
    """The user's own rows do not belong in git."""
    beside = {path: data.decode(errors="replace") for path, data in others.items()}
    prompt = drafter.render(
        "make_up", sample=sample, start=escape_tags(sample.start), beside=beside
    )
    messages = [Message.user(prompt)]
    request = Request(
        messages, temperature=0.7 * bool(attempt), max_tokens=_REPLY_TOKENS, stop=["\n```\n\n"]
    )
    reply = drafter.ctx.reply(request, drafter.model_options)
    text = first_block(reply.text if reply.truncated else f"{reply.text}\n")
    return text.encode(sample.encoding or "utf-8", errors="replace")
