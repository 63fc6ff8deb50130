"""Moves messages between the message store and the Bot API, by long polling."""

import asyncio
import base64
import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from telegram import Bot, Update
from telegram.error import BadRequest, Forbidden, InvalidToken, RetryAfter

from workbench.chat.telegram.store import IncomingMessage, MessageStore, OutgoingMessage
from workbench.errors import InputError, LeaseTakenError
from workbench.workspace.database import Database
from workbench.workspace.settings.sections import TelegramSettings

_LONG_POLL = timedelta(seconds=25)
_TICK_SECONDS = 0.1
_MAX_PAUSE = 60
# The token is part of every URL, and these log URLs.
_LOGGERS = (
    "httpx",
    "telegram.Bot",
    "telegram.request.BaseRequest",
    "telegram.request.HTTPXRequest",
)


class Poller:
    def __init__(
        self,
        token: str,
        settings: TelegramSettings,
        store: MessageStore,
        notify: Callable[[str], None],
    ) -> None:
        self._token, self._settings, self._store = token, settings, store
        self._notify_raw = notify
        self.active = threading.Event()
        """Set while this server, of those that share the database, holds the poller lease."""
        self._stop, self._tried = threading.Event(), threading.Event()
        self._sending = asyncio.Lock()
        self._refused = False
        self._last_error = ""
        self._pause = 1.0
        self._ignored_users: set[int] = set()

    @contextmanager
    def connect(self) -> Iterator[None]:
        """Raises InputError if Telegram refuses the token. Any other failure is tried again."""
        loggers = [logging.getLogger(name) for name in _LOGGERS]
        for logger in loggers:
            logger.addFilter(self._redact_log)
        thread = threading.Thread(target=lambda: asyncio.run(self._until_stopped()), daemon=True)
        thread.start()
        try:
            self._tried.wait()
            if self._refused:
                raise InputError(
                    f"Telegram refused the token in {self._settings.token_env}. "
                    "Get the right one from @BotFather."
                )
            yield
        finally:
            self._stop.set()
            thread.join()
            for logger in loggers:
                logger.removeFilter(self._redact_log)

    async def _until_stopped(self) -> None:
        work = asyncio.create_task(self._poll_with_retries())
        while not self._stop.is_set():
            await asyncio.sleep(_TICK_SECONDS)
        # Waits for a send in progress: if cancelled, it could arrive and be sent again.
        await self._sending.acquire()
        # The HTTP library can swallow a cancellation that lands as it connects.
        while not work.done():
            work.cancel()
            await asyncio.wait([work], timeout=_TICK_SECONDS)

    async def _poll_with_retries(self) -> None:
        while True:
            try:
                await self._poll()
            except LeaseTakenError:
                self._report("Another server talks on Telegram. This one stands by.")
                self._pause = 1
            except Exception as error:
                self._refused = isinstance(error, InvalidToken)
                if self._tried.is_set() or not self._refused:
                    self._report(f"Telegram cannot be used: {error}. Trying again.")
                self._pause = max(self._pause, _retry_after(error))
            self._tried.set()
            await asyncio.sleep(self._pause)
            self._pause = min(self._pause * 2, _MAX_PAUSE)

    async def _poll(self) -> None:
        url = self._settings.api_url.rstrip("/")
        with self._store.poller_lease() as lease:
            async with Bot(self._token, f"{url}/bot", f"{url}/file/bot") as bot:
                if not self._last_error.startswith("Telegram"):
                    self._notify(f"Talking on Telegram as @{bot.username}.")
                self._tried.set()
                self.active.set()
                both = [
                    asyncio.create_task(job) for job in (self._fetch(bot, lease), self._send(bot))
                ]
                try:
                    await asyncio.gather(*both)
                finally:
                    self.active.clear()
                    for job in both:
                        job.cancel()

    async def _fetch(self, bot: Bot, lease: Database) -> None:
        offset = None
        while True:
            lease.execute("SELECT 1")
            updates = await bot.get_updates(offset, timeout=_LONG_POLL, allowed_updates=["message"])
            for update in updates:
                await self._receive(update)
                # Telegram forgets what is below the offset, so it moves only after the storing.
                offset = update.update_id + 1
            self._last_error, self._pause = "", 1

    async def _receive(self, update: Update) -> None:
        message = update.message
        # In a group, people who are not listed would read the answers.
        if not message or not message.from_user or message.chat.type != "private":
            return
        if (user := message.from_user.id) not in self._settings.allowed_users:
            if user not in self._ignored_users:
                self._ignored_users.add(user)
                self._notify(
                    f"Ignoring Telegram user {user}, who is not in telegram.allowed_users."
                )
            return
        images = []
        try:
            if message.photo:
                picture = await (await message.photo[-1].get_file()).download_as_bytearray()
                images.append(f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}")
        except (BadRequest, InvalidToken):  # The second is how the library reads a 404.
            self._store.post(
                user, f"update {update.update_id}", "That picture could not be fetched."
            )
            return
        text = message.text or (message.caption if images else "") or ""
        self._store.receive(IncomingMessage(update.update_id, user, text, images))

    async def _send(self, bot: Bot) -> None:
        while True:
            pause = 0.0
            for message in self._store.unsent():
                async with self._sending:
                    if pause := await self._deliver(bot, message):
                        break
            await asyncio.sleep(pause or _TICK_SECONDS)

    async def _deliver(self, bot: Bot, message: OutgoingMessage) -> float:
        """The seconds that Telegram asks for before another try, or 0 if none is needed."""
        try:
            if message.chat in self._settings.allowed_users:
                # A preview would have Telegram fetch any URL that the model wrote.
                await bot.send_message(message.chat, message.text, disable_web_page_preview=True)
        except (BadRequest, Forbidden) as error:
            self._notify(f"Telegram will not take a message for {message.chat}: {error}")
        except RetryAfter as error:
            return _retry_after(error) or _TICK_SECONDS
        self._store.mark_sent(message)
        return 0

    def _report(self, error: str) -> None:
        if error != self._last_error:
            self._last_error = error
            self._notify(error)

    def _notify(self, text: str) -> None:
        self._notify_raw(self._redact(text))

    def _redact(self, text: str) -> str:
        return text.replace(self._token.partition(":")[2], "[token]")

    def _redact_log(self, record: logging.LogRecord) -> bool:
        record.msg, record.args, record.exc_info = self._redact(record.getMessage()), (), None
        return True


def _retry_after(error: Exception) -> float:
    if not isinstance(error, RetryAfter):
        return 0
    with warnings.catch_warnings(action="ignore"):  # A deprecation warning on its type.
        pause = error.retry_after
    return pause.total_seconds() if isinstance(pause, timedelta) else pause
