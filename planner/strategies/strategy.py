"""What a wire format has to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from planner.messages import Message, ModelInfo, Part, Reply, Request
from planner.protocols import ToolInfo
from planner.session import Result, Round

Report = Callable[[Sequence[Result]], str]
"""Writes out some of a round's results, or its refusal."""


@dataclass(frozen=True)
class Offer:
    """What the model may do in its next reply."""

    tools: Sequence[ToolInfo]
    model: ModelInfo
    withheld: frozenset[str]
    """Tools, and `say`, that are ruled out this time, where the provider can enforce that."""


class Strategy(Protocol):
    def request(self, messages: Sequence[Message], offer: Offer) -> Request: ...

    def exchange(
        self, reply: Reply, outcome: Round, report: Report, shorten: bool
    ) -> tuple[Message, list[Part]]:
        """The model's message of an earlier round, and the parts that answer it."""

    def history(self, messages: Sequence[Message], model: ModelInfo) -> list[Message]:
        """Earlier turns of a chat, which are stored as JSON steps."""
