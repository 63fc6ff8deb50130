"""A reply that is cut off or filtered fails the call that asked for it, and says why."""

import pytest

from tests.support import write_tool
from tests.support.model_server import RawMessage
from workbench import ToolError

ASKS = "def tool(ctx):\n    return ctx.complete('Write an essay.')\n"
CALLS = {
    "prompt tool": ("shorten", {"input": "A long text."}),
    "ctx.complete": ("asks", {}),
    "bare model": ("delegate_task", {"task": "Write an essay.", "use_tools": False}),
    "sub-agent": ("delegate_task", {"task": "Write an essay."}),
    "json": ("delegate_task", {"task": "Count.", "use_tools": False, "response_format": "json"}),
    "deep_think": ("deep_think", {"task": "Pick a cache."}),
}


@pytest.fixture(autouse=True)
def tools(workspace):
    write_tool(workspace / "src/tools", "shorten", type="prompt", body="Shorten the text.")
    write_tool(workspace / "src/tools", "asks", ASKS, permissions={"model": True})


@pytest.mark.parametrize(("reason", "cause"), [("length", "cut off"), ("content_filter", "filter")])
@pytest.mark.parametrize("caller", CALLS)
def test_part_of_a_reply_is_never_a_result(wb, model, caller, reason, cause):
    model.respond = lambda _: RawMessage("1234", finish_reason=reason)
    with pytest.raises(ToolError, match=cause):
        wb.call(*CALLS[caller])


def test_a_model_that_spent_its_tokens_before_any_text_fails_the_run(wb, model):
    model.respond = lambda _: RawMessage("", finish_reason="length")
    run = wb.execute([{"type": "shorten", "input": "A long text."}])
    assert run.status == "failed"
    assert "cut off at its length limit" in run.error
