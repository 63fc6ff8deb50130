"""One user's conversation on one topic. Every turn is a run, and is stored when that ends."""

import heapq
from collections.abc import Sequence
from dataclasses import replace

from workbench.builtins.memory.folders import memory_folder
from workbench.chat.history import History
from workbench.chat.replay import replay
from workbench.chat.transcript import turn_of
from workbench.errors import InputError, LeaseTakenError, ModelError
from workbench.models.options import ModelOptions
from workbench.runs.records import Run, RunRequest
from workbench.runs.resuming import NO_DECISION, Decision
from workbench.runs.runner import NO_CALLBACKS, RunCallbacks
from workbench.wiring import Parts

_THINK = [
    {"type": "deep_think", "task": "$task", "out": "$thought"},
    {"type": "say", "value": "$thought.report"},
]


class Conversation:
    """Its state is all on disk, so threads, processes and later starts may share it."""

    def __init__(self, parts: Parts, defaults: RunRequest) -> None:
        """`defaults` names the user, topic, model and profile of every turn."""
        self._parts, self._defaults = parts, defaults
        folder = memory_folder(parts.workspace, defaults.user, defaults.topic)
        self._history = History(folder / "history", parts.notify)
        self._history.tidy()
        self._stuck: set[str] = set()

    def say(
        self, text: str, callbacks: RunCallbacks = NO_CALLBACKS, images: Sequence[str] = ()
    ) -> Run:
        """Takes a turn until it ends or parks. If a question is open, `text` answers that."""
        if asking := self.question():
            return self.carry_on(asking.id, Decision(answer=text), callbacks)
        return self.carry_on(self.begin(text, images), callbacks=callbacks)

    def think(self, task: str, callbacks: RunCallbacks = NO_CALLBACKS) -> Run:
        """A turn whose answer is the report of `deep_think`."""
        request = replace(self._defaults, goal=task, plan=_THINK, variables={"task": task})
        return self.carry_on(self._open(request), callbacks=callbacks)

    def begin(self, text: str, images: Sequence[str] = (), run_id: str | None = None) -> str:
        """Journals a turn without starting it, and gives its run. `images` are `data:` URLs."""
        request = replace(self._defaults, goal=text, images=list(images), history=self._earlier())
        return self._open(request, run_id)

    def carry_on(
        self,
        run_id: str,
        decision: Decision = NO_DECISION,
        callbacks: RunCallbacks = NO_CALLBACKS,
        wait: bool = False,
    ) -> Run:
        """Works on a turn until it ends or parks. With `wait`, stays through review."""
        run = self._parts.runner.resume(run_id, decision, callbacks, wait)
        self.record(run)
        return run

    def cancel(self, run_id: str) -> Run:
        run = self._parts.runner.get(run_id)
        run = run if run.finished else self._parts.runner.cancel(run_id)
        self.record(run)
        return run

    def record(self, run: Run) -> bool:
        """Stores the turn if its run has ended. True for the one caller that first did so."""
        if not run.finished:
            return False
        self._history.add(turn_of(run, self._parts.journal.records(run.id)))
        return self._history.close(run.id)

    def catch_up(self, callbacks: RunCallbacks = NO_CALLBACKS) -> list[Run]:
        """Carries on the turns whose review is over, and stores those that ended elsewhere.

        Gives the turns that have news for the user.
        """
        news = []
        for run in self._open_runs():
            if run.id not in self._stuck and self._parts.runner.is_ready(run):
                try:
                    news.append(self.carry_on(run.id, callbacks=callbacks))
                except LeaseTakenError:
                    continue
                except InputError as error:
                    self._stuck.add(run.id)
                    self._parts.notify(f"Run {run.id} cannot carry on: {error}")
            elif self.record(run):
                news.append(run)
        return news

    def unfinished(self) -> list[Run]:
        """The turns that are parked or under way, oldest first."""
        return [run for run in self._open_runs() if not run.finished]

    def question(self) -> Run | None:
        """The turn that waits for the user's answer."""
        asking = (r for r in self._current() if r.waiting and r.waiting.reason == "answer")
        return next(asking, None)

    def start_afresh(self) -> None:
        """Later turns see none of the earlier ones, whose files stay."""
        self._history.begin()

    def _open(self, request: RunRequest, run_id: str | None = None) -> str:
        run_id = self._parts.runner.create(request, run_id)
        self._history.open(run_id)
        return run_id

    def _open_runs(self) -> list[Run]:
        runs = []
        for run_id in self._history.opened():
            try:
                runs.append(self._parts.runner.get(run_id))
            except InputError:
                continue  # The journal was deleted, or is now another database.
        return sorted(runs, key=lambda run: run.created)

    def _current(self) -> list[Run]:
        """The open turns since the conversation last began, newest first."""
        began = self._history.began()
        return [run for run in self._open_runs()[::-1] if turn_of(run, ()).created_at >= began]

    def _earlier(self) -> list[list[str]]:
        unstored = {
            run.id: turn_of(run, self._parts.journal.records(run.id) if run.finished else ())
            for run in self._current()
        }
        stored = (turn for turn in self._history.latest() if turn.id not in unstored)
        turns = heapq.merge(unstored.values(), stored, key=lambda t: t.created_at, reverse=True)
        return replay(turns, self._parts.templates, plain=self._is_guided())

    def _is_guided(self) -> bool:
        model, profile = self._defaults.model, self._defaults.profile
        named = model or (self._parts.profiles.find(profile).model if profile else None)
        try:
            return self._parts.gateway.guided(
                ModelOptions(named, needs=frozenset({"tool_calling"}))
            )
        except ModelError:
            return False  # The run reports it.
