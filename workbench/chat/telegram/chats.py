"""Answers each listed user's messages, and tells them what waits or has ended."""

import importlib.util
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from workbench.background.shifts import Shifts
from workbench.chat.telegram.chat import Chat
from workbench.chat.telegram.mailbag import Mailbag
from workbench.errors import InputError, missing_extra
from workbench.runs.records import RunRequest
from workbench.wiring import Parts
from workbench.workspace.settings.background import TelegramSettings

# Policy promotes some proposals a moment after they are staged, and those never wait.
_LOOK_SECONDS = 2


def open_chats(parts: Parts, defaults: RunRequest) -> "Chats | None":
    """None unless the settings ask for Telegram: a token alone may be another program's."""
    if (settings := parts.settings.telegram) is None:
        if parts.variables().get(TelegramSettings().token_env):
            parts.notify("Telegram is off: workbench.yaml has no telegram.allowed_users.")
        return None
    if not re.fullmatch(r"[A-Za-z_]\w*", settings.token_env):
        raise InputError("telegram.token_env must name a variable. The token goes in .env.")
    if not (token := parts.variables().get(settings.token_env, "").strip()):
        parts.notify(f"Telegram is off: {settings.token_env} is not set.")
        return None
    if not re.fullmatch(r"[0-9]+:[\w-]+", token, re.ASCII):
        raise InputError(f"{settings.token_env} is not a bot token. Get one from @BotFather.")
    if not importlib.util.find_spec("telegram"):
        raise InputError(missing_extra("Telegram", "telegram"))
    if settings.profile is not None:
        parts.profiles.allowlist(settings.profile)
    if not settings.allowed_users:
        parts.notify("telegram.allowed_users is empty, so nobody is answered.")
    return Chats(parts, replace(defaults, profile=settings.profile), settings, token)


class Chats:
    def __init__(
        self, parts: Parts, defaults: RunRequest, settings: TelegramSettings, token: str
    ) -> None:
        from workbench.chat.telegram.carrier import Carrier

        self._parts = parts
        bot = token.partition(":")[0]
        self._mail = Mailbag(parts, bot)
        self._carrier = Carrier(token, settings, self._mail, parts.notify)
        self._chats = [
            Chat(parts, defaults, self._mail, bot, user) for user in set(settings.allowed_users)
        ]
        self.shifts = Shifts()
        self._staged: set[tuple[str, str]] = set()
        self._looked = 0.0

    @contextmanager
    def connected(self) -> Iterator[None]:
        with closing(self._mail), self._carrier.running():
            yield

    def attend(self) -> None:
        """Called again and again. A turn is taken in a thread, one at a time for each user."""
        looking = time.monotonic() > self._looked + _LOOK_SECONDS
        if looking:
            self._announce_proposals()
            self._looked = time.monotonic()
        for chat in self._chats if self._carrier.on_duty.is_set() else ():
            if chat.has_mail() or looking:
                self.shifts.begin(str(chat.user), chat.attend)
            if looking:
                chat.report_tasks()

    def _announce_proposals(self) -> None:
        waiting = {(each.name, each.digest): each for each in self._parts.staging.proposals()}
        for name, digest in waiting.keys() & self._staged:
            proposal = waiting[name, digest]
            text = self._parts.templates.render("telegram/proposal.j2", proposal=proposal).strip()
            for chat in self._chats:
                self._mail.post(chat.user, f"proposal {name} {digest} {proposal.created}", text)
        self._staged = set(waiting)
