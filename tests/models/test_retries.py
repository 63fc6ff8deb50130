"""Waiting for a busy provider. A long wait is cancelled once its countdown has been seen."""

import time
from email.utils import formatdate

import pytest

from planner.errors import Stopped
from planner.messages import Message, Request
from tests.models.conftest import at
from tests.models.wire import Answer, anthropic_reply, openai_reply
from workbench.errors import ModelError
from workbench.models.errors import CallError, RetryPolicy

CHAT = "/chat/completions"
HELLO = Request([Message.user("Hello")])


def limited(seconds):
    return Answer({"error": {"message": "slow down"}}, 429, {"Retry-After": seconds})


def gemini_quota(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "41s"}]
    message = "You exceeded your current quota, please check your plan and billing details."
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Answer({"error": error}, 429)


@pytest.fixture
def answering(gateway, wire):
    """Makes a gateway to a provider that gives the same answer on every path."""

    def make(model, answer):
        gemini = "/models/gemini-flash-latest:"
        paths = (CHAT, "/v1/messages", f"{gemini}generateContent", f"{gemini}streamGenerateContent")
        wire.routes |= dict.fromkeys(paths, answer)
        return gateway({"KEY": "some-key"}, **at(wire, model=model, api_key_env="KEY"))

    return make


def first_countdown(subject, **arguments):
    shown = []
    with pytest.raises(Stopped):
        subject.complete(HELLO, on_wait=shown.append, cancelled=lambda: bool(shown), **arguments)
    return shown[0]


@pytest.mark.parametrize(
    ("model", "answer", "seconds"),
    [
        ("openai/x", limited(45), 45),
        ("groq/x", limited(45), 45),
        ("anthropic/claude-sonnet-5-5", limited(45), 45),
        ("gemini/gemini-flash-latest", gemini_quota("RequestsPerMinutePerProject"), 41),
    ],
)
def test_the_time_that_a_provider_names_is_waited_for(answering, streaming, model, answer, seconds):
    shown = first_countdown(answering(model, answer), **streaming)
    assert shown.startswith("The model hit a rate limit; trying again in ")
    assert seconds - 5 < int(shown.split()[-2]) <= seconds


def test_retry_after_may_be_a_date(answering):
    subject = answering(
        "openai/x", lambda body: limited(formatdate(time.time() + 200, usegmt=True))
    )
    assert 100 < int(first_countdown(subject).split()[-2]) <= 200


def test_gemini_s_daily_quota_is_not_waited_for(answering, wire):
    with pytest.raises(ModelError, match="daily quota"):
        answering("gemini/gemini-flash-latest", gemini_quota("RequestsPerDayPerProject")).ask()
    assert len(wire.seen) == 1


def test_an_overloaded_provider_is_waited_for(answering):
    overloaded = Answer({"error": {"type": "overloaded_error", "message": "Overloaded"}}, 529)
    replies, shown = [overloaded, anthropic_reply("ok")], []
    subject = answering("anthropic/claude-sonnet-5-5", replies)
    assert subject.complete(HELLO, on_wait=shown.append).text == "ok"
    assert shown[0].startswith("The model is overloaded; trying again in")


def test_a_wait_beyond_the_deadline_is_not_begun(answering):
    with pytest.raises(ModelError, match="Retry in 45 s"):
        answering("openai/x", limited(45)).complete(HELLO, deadline=time.monotonic() + 40)


def test_a_long_wait_gives_way_to_a_fallback(gateway, wire, model):
    wire.routes[CHAT] = [limited(45), openai_reply("late")]
    model.script("second")
    assert gateway(**{**at(wire), "model": ["own", "openai/b"]}).ask().text == "second"


@pytest.mark.parametrize(
    ("kind", "patient", "tries"), [("overloaded", True, 6), ("rate", False, 2), ("server", True, 2)]
)
def test_backing_off_outlasts_a_minute_only_for_a_busy_provider(kind, patient, tries):
    policy, error = RetryPolicy(2, None, patient), CallError("busy", kind)
    delays = [delay for n in range(1, 20) if (delay := policy.delay(error, n, 0)) is not None]
    assert (len(delays), sum(delays) > 60) == (tries, tries == 6)
