"""One listed user's conversation, with files, memory and tasks of its own."""

import hashlib
import re
from dataclasses import replace

from planner.references import as_text
from workbench.background.views import status_of
from workbench.chat.conversation import Conversation
from workbench.chat.telegram.mailbag import Mailbag, Received
from workbench.errors import InputError, LeaseTakenError
from workbench.runs.records import Run, RunRequest
from workbench.runs.resuming import Decision
from workbench.runs.runner import RunCallbacks
from workbench.runs.scope import owner_of
from workbench.wiring import Parts


class Chat:
    def __init__(
        self, parts: Parts, defaults: RunRequest, mail: Mailbag, bot: str, user: int
    ) -> None:
        self._parts, self._mail, self._bot, self.user = parts, mail, bot, user
        defaults = replace(defaults, user=f"telegram-{user}")
        self._owner = owner_of(defaults.user, defaults.topic)
        self._conversation = Conversation(parts, defaults)
        self._told: set[str] = set()
        self._trouble = ""

    def has_mail(self) -> bool:
        """Also acts on /cancel, which cannot queue behind the turn that it is to end."""
        waiting = self._mail.received(self.user)
        for message in waiting:
            if _command(message.text)[0] == "cancel":
                for earlier in waiting[: waiting.index(message) + 1]:
                    self._mail.mark_read(earlier)
                ended = [self._conversation.cancel(r.id) for r in self._conversation.unfinished()]
                self._answer(message, "Stopped." if ended else "Nothing is under way.")
        return bool(waiting)

    def attend(self, callbacks: RunCallbacks) -> None:
        try:
            self._catch_up(callbacks)
            for message in self._mail.received(self.user)[:1]:
                if _command(message.text)[0] != "cancel":
                    self._take(message, callbacks)
        except LeaseTakenError:
            pass
        except Exception as error:
            if str(error) != self._trouble:
                self._parts.notify(f"The chat with Telegram user {self.user} is held up: {error}")
            self._trouble = str(error)

    def report_tasks(self) -> None:
        for task in self._parts.journal.tasks(self._owner):
            self._report(task)

    def _catch_up(self, callbacks: RunCallbacks) -> None:
        for run in self._conversation.catch_up(callbacks):
            self._report(run)
        for run in self._conversation.unfinished():
            # The last server stopped during this turn.
            if run.waiting and run.waiting.reason == "interrupted" and not run.waiting.subject:
                run = self._conversation.carry_on(run.id, callbacks=callbacks)
            self._report(run)

    def _take(self, message: Received, callbacks: RunCallbacks) -> None:
        try:
            outcome = self._act_on(message, callbacks)
        except InputError as error:
            outcome = str(error)
        if isinstance(outcome, str):
            self._answer(message, outcome)
        else:
            self._report(outcome)
        self._mail.mark_read(message)

    def _act_on(self, message: Received, callbacks: RunCallbacks) -> Run | str:
        """A message is marked read before its turn is worked on, so none is ever taken twice."""
        conversation = self._conversation
        command, rest = _command(message.text)
        if command is None and not message.text.strip():
            return "Send text, or a picture with a caption."
        if command is None and not conversation.question():
            turn = hashlib.sha256(f"{self._bot} {message.number}".encode()).hexdigest()[:12]
            conversation.begin(message.text, message.images, turn)
            self._mail.mark_read(message)
            return conversation.carry_on(turn, callbacks=callbacks)
        self._mail.mark_read(message)
        match command:
            case None:
                return conversation.say(message.text, callbacks)
            case "think" if rest:
                return conversation.think(rest, callbacks)
            case "new":
                conversation.start_afresh()
                return "Started afresh."
            case "approve":
                for run in reversed(conversation.unfinished()):
                    if run.waiting and run.waiting.reason == "approval":
                        return conversation.carry_on(run.id, Decision(approve=True), callbacks)
                return "No plan waits for approval. Tools are reviewed with: workbench review"
        return self._parts.templates.render("telegram/help.j2").strip()

    def _report(self, run: Run) -> None:
        if run.status == "running" or (run.cancelled and not run.request.background):
            return
        subject = f"run {run.id} {run.status} {ascii(run.waiting.path) if run.waiting else ''}"
        if subject not in self._told:
            values = {"run": run, "status": status_of(run), "answer": as_text(run.answer).strip()}
            text = self._parts.templates.render("telegram/run.j2", **values)
            self._mail.post(self.user, subject, text.strip())
            self._told.add(subject)

    def _answer(self, message: Received, text: str) -> None:
        self._mail.post(self.user, f"update {message.number}", text)


def _command(text: str) -> tuple[str | None, str]:
    """`/think@my_bot why` is a command and its argument; `/etc/hosts is what?` is a message."""
    match = re.fullmatch(r"/([A-Za-z_]+)(?:@\w+)?(?:\s+(.*))?", text.strip(), re.DOTALL)
    return (match[1].lower(), match[2] or "") if match else (None, "")
