"""Records a regression test for a small model's tool, on files that the model makes up.

The test shows that the tool runs and notices a later change. It does not show that it is right.
"""

import tempfile
from pathlib import Path

from planner.messages import Message, Request
from planner.previews import escape_tags
from workbench.drafting.drafter import Drafter, DraftTask, Files
from workbench.drafting.job import Job
from workbench.drafting.replies import first_block
from workbench.drafting.samples import Sample
from workbench.workspace.disk import write_folder

_TRIES = 2
_REPLY_TOKENS = 350


def record_test(drafter: Drafter, task: DraftTask, files: Files, job: Job) -> str | None:
    """None if the tool fails on every made-up input."""
    assert job.call is not None
    for attempt in range(_TRIES):
        inputs = {each.path: _make_up(drafter, each, attempt) for each in job.samples}
        with tempfile.TemporaryDirectory(prefix="workbench-example-") as parent:
            write_folder(work := Path(parent, "work"), files=inputs)
            run = drafter.dry_run(task, files, job.call, work)
        if run.error is None:
            test = drafter.render("test_recorded.py", inputs=inputs, args=job.call, value=run.value)
            return test + "\n"
    return None


def _make_up(drafter: Drafter, sample: Sample, attempt: int) -> bytes:
    """The user's own rows do not belong in git."""
    prompt = drafter.render("make_up", sample=sample, start=escape_tags(sample.start))
    request = Request([Message.user(prompt)], temperature=0.7 * attempt, max_tokens=_REPLY_TOKENS)
    text = first_block(drafter.ctx.reply(request, drafter.choice).text)
    return text.encode(sample.encoding or "utf-8", errors="replace")
