"""Answers each listed user's messages, and tells them what waits or has ended."""

import hashlib
import importlib.util
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

from planner.references import as_text
from workbench.chat.conversation import Conversation
from workbench.chat.telegram.store import IncomingMessage, MessageStore
from workbench.errors import InputError, LeaseTakenError, missing_extra
from workbench.proposals.proposal import Proposal
from workbench.runs.records import Run
from workbench.runs.runner import RunCallbacks
from workbench.workspace.database import Database
from workbench.workspace.settings.sections import TelegramSettings
from workbench.workspace.templates import Templates

# A proposal is announced once it is seen twice, since policy promotes some right after staging.
_CHECK_SECONDS = 2


def find_token(
    settings: TelegramSettings | None, variables: Mapping[str, str], notify: Callable[[str], None]
) -> str | None:
    """None unless the settings ask for Telegram: a token alone may be another program's."""
    if settings is None:
        if variables.get(TelegramSettings().token_env):
            notify("Telegram is off: workbench.yaml has no telegram.allowed_users.")
        return None
    if not re.fullmatch(r"[A-Za-z_]\w*", settings.token_env):
        raise InputError("telegram.token_env must name a variable. The token goes in .env.")
    if not (token := variables.get(settings.token_env, "").strip()):
        notify(f"Telegram is off: {settings.token_env} is not set.")
        return None
    if not re.fullmatch(r"[0-9]+:[\w-]+", token, re.ASCII):
        raise InputError(f"{settings.token_env} is not a bot token. Get one from @BotFather.")
    if not importlib.util.find_spec("telegram"):
        raise InputError(missing_extra("Telegram", "telegram"))
    if not settings.allowed_users:
        notify("telegram.allowed_users is empty, so nobody is answered.")
    return token


class TelegramBot:
    """A channel for the background server."""

    def __init__(
        self,
        settings: TelegramSettings,
        token: str,
        database: Database,
        *,
        conversation: Callable[[str], Conversation],
        proposals: Callable[[], list[Proposal]],
        templates: Templates,
        notify: Callable[[str], None],
    ) -> None:
        """`conversation` gives the conversation of a user id."""
        from workbench.chat.telegram.poller import Poller

        self._proposals, self._templates = proposals, templates
        self._store = MessageStore(database, token.partition(":")[0])
        self._poller = Poller(token, settings, self._store, notify)
        self._chats = [
            _UserChat(user, conversation(f"telegram-{user}"), self._store, templates, notify)
            for user in set(settings.allowed_users)
        ]
        self._staged: set[tuple[str, str]] = set()
        self._checked = 0.0

    def connect(self) -> AbstractContextManager[None]:
        return self._poller.connect()

    def tick(self, start: Callable[[str, Callable[[RunCallbacks], None]], object]) -> None:
        """A turn is taken in a thread, one at a time for each user."""
        checking = time.monotonic() > self._checked + _CHECK_SECONDS
        if checking:
            self._announce_proposals()
            self._checked = time.monotonic()
        for chat in self._chats if self._poller.active.is_set() else ():
            if chat.check_messages() or checking:
                start(str(chat.user), chat.respond)
            if checking:
                chat.report_tasks()

    def _announce_proposals(self) -> None:
        waiting = {(each.name, each.digest): each for each in self._proposals()}
        for name, digest in waiting.keys() & self._staged:
            proposal = waiting[name, digest]
            text = self._templates.render("telegram/proposal.j2", proposal=proposal).strip()
            for chat in self._chats:
                self._store.post(chat.user, f"proposal {name} {digest} {proposal.created}", text)
        self._staged = set(waiting)


class _UserChat:
    """One listed user's conversation, with files, memory and tasks of its own."""

    def __init__(
        self,
        user: int,
        conversation: Conversation,
        store: MessageStore,
        templates: Templates,
        notify: Callable[[str], None],
    ) -> None:
        self.user, self._conversation, self._store = user, conversation, store
        self._templates, self._notify = templates, notify
        self._reported: set[str] = set()
        self._last_error = ""

    def check_messages(self) -> bool:
        """Whether any wait. Handles /cancel here, so that it does not queue behind a turn."""
        waiting = self._store.unread_messages(self.user)
        for message in waiting:
            if _parse_command(message.text)[0] == "cancel":
                for earlier in waiting[: waiting.index(message) + 1]:
                    self._store.mark_read(earlier)
                ended = [
                    self._conversation.cancel(r.id) for r in self._conversation.unfinished_turns()
                ]
                self._answer(message, "Stopped." if ended else "Nothing is under way.")
        return bool(waiting)

    def respond(self, callbacks: RunCallbacks) -> None:
        try:
            self._catch_up(callbacks)
            for message in self._store.unread_messages(self.user)[:1]:
                if _parse_command(message.text)[0] != "cancel":
                    self._handle(message, callbacks)
        except LeaseTakenError:
            pass
        except Exception as error:
            if str(error) != self._last_error:
                self._notify(f"The chat with Telegram user {self.user} is held up: {error}")
            self._last_error = str(error)

    def report_tasks(self) -> None:
        for task in self._conversation.tasks():
            self._report(task)

    def _catch_up(self, callbacks: RunCallbacks) -> None:
        for run in self._conversation.catch_up(callbacks):
            self._report(run)
        for run in self._conversation.unfinished_turns():
            # The last server stopped during this turn.
            if run.waiting and run.waiting.reason == "interrupted" and not run.waiting.subject:
                run = self._conversation.resume(run.id, callbacks=callbacks)
            self._report(run)

    def _handle(self, message: IncomingMessage, callbacks: RunCallbacks) -> None:
        try:
            outcome = self._act_on(message, callbacks)
        except InputError as error:
            outcome = str(error)
        if isinstance(outcome, str):
            self._answer(message, outcome)
        else:
            self._report(outcome)
        self._store.mark_read(message)

    def _act_on(self, message: IncomingMessage, callbacks: RunCallbacks) -> Run | str:
        """A message is marked read before its turn is worked on, so none is ever taken twice."""
        conversation = self._conversation
        command, rest = _parse_command(message.text)
        if command is None and not message.text.strip():
            return "Send text, or a picture with a caption."
        if command is None and not conversation.question():
            turn = hashlib.sha256(f"{self._store.bot} {message.number}".encode()).hexdigest()[:12]
            conversation.begin(message.text, message.images, turn)
            self._store.mark_read(message)
            return conversation.resume(turn, callbacks=callbacks)
        self._store.mark_read(message)
        match command:
            case None:
                return conversation.say(message.text, callbacks)
            case "think" if rest:
                return conversation.think(rest, callbacks)
            case "new":
                conversation.reset()
                return "Started afresh."
            case "approve":
                return conversation.approve(callbacks) or (
                    "No plan waits for approval. Tools are reviewed with: workbench review"
                )
        return self._templates.render("telegram/help.j2").strip()

    def _report(self, run: Run) -> None:
        if run.status == "running" or (run.cancelled and not run.request.background):
            return
        subject = f"run {run.id} {run.status} {ascii(run.waiting.path) if run.waiting else ''}"
        if subject not in self._reported:
            values = {"run": run, "status": run.task_status, "answer": as_text(run.answer).strip()}
            text = self._templates.render("telegram/run.j2", **values)
            self._store.post(self.user, subject, text.strip())
            self._reported.add(subject)

    def _answer(self, message: IncomingMessage, text: str) -> None:
        self._store.post(self.user, f"update {message.number}", text)


def _parse_command(text: str) -> tuple[str | None, str]:
    """`/think@my_bot why` is a command and its argument; `/etc/hosts is what?` is a message."""
    match = re.fullmatch(r"/([A-Za-z_]+)(?:@\w+)?(?:\s+(.*))?", text.strip(), re.DOTALL)
    return (match[1].lower(), match[2] or "") if match else (None, "")
