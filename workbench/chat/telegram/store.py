"""Incoming and outgoing messages, stored so that a restart neither loses nor repeats one."""

import json
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

from workbench.workspace.database import Database, Migration

# Telegram counts UTF-16 units, 4096 to a message.
_MAX_UNITS = 4096
# Telegram keeps an update for a day, so it cannot send an older one again.
_REMEMBERED_SECONDS = 2 * 86_400

_FIRST: Migration = (
    """CREATE TABLE telegram_in (
        bot TEXT NOT NULL, number BIGINT NOT NULL, chat BIGINT NOT NULL, content TEXT,
        at DOUBLE PRECISION NOT NULL, PRIMARY KEY (bot, number))""",
    """CREATE TABLE telegram_out (
        bot TEXT NOT NULL, chat BIGINT NOT NULL, subject TEXT NOT NULL, piece INTEGER NOT NULL,
        content TEXT, at DOUBLE PRECISION NOT NULL, PRIMARY KEY (bot, chat, subject, piece))""",
    "CREATE INDEX telegram_unsent ON telegram_out (bot, at) WHERE content IS NOT NULL",
)
MIGRATIONS = (_FIRST,)


@dataclass(frozen=True)
class IncomingMessage:
    number: int
    chat: int
    text: str
    images: list[str]


@dataclass(frozen=True)
class OutgoingMessage:
    chat: int
    subject: str
    piece: int
    text: str


class MessageStore:
    """A handled message keeps its row and loses its content."""

    def __init__(self, database: Database, bot: str) -> None:
        self._database, self.bot = database, bot

    def poller_lease(self) -> AbstractContextManager[Database]:
        """Telegram allows one poller per bot. Raises LeaseTakenError."""
        return self._database.lease(f"Telegram bot {self.bot}")

    def receive(self, message: IncomingMessage) -> None:
        now = time.time()
        self._database.execute(
            "DELETE FROM telegram_in WHERE content IS NULL AND at < ?", now - _REMEMBERED_SECONDS
        )
        self._database.execute(
            "INSERT INTO telegram_in VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(self.bot, message.number, message.chat),
            *(json.dumps([message.text, message.images]), now),
        )

    def unread_messages(self, chat: int) -> list[IncomingMessage]:
        rows = self._database.execute(
            "SELECT number, content FROM telegram_in"
            " WHERE bot = ? AND chat = ? AND content IS NOT NULL ORDER BY number",
            *(self.bot, chat),
        )
        return [IncomingMessage(number, chat, *json.loads(content)) for number, content in rows]

    def mark_read(self, message: IncomingMessage) -> None:
        self._database.execute(
            "UPDATE telegram_in SET content = NULL WHERE bot = ? AND number = ?",
            *(self.bot, message.number),
        )

    def post(self, chat: int, subject: str, text: str) -> None:
        """Does nothing if the chat has been told about this subject."""
        now = time.time()
        with self._database.transaction():
            for index, piece in enumerate(_split(text)):
                added = self._database.execute(
                    "INSERT INTO telegram_out VALUES (?, ?, ?, ?, ?, ?)"
                    " ON CONFLICT DO NOTHING RETURNING piece",
                    *(self.bot, chat, subject, index, json.dumps(piece), now),
                )
                if not added:
                    return

    def unsent(self) -> list[OutgoingMessage]:
        rows = self._database.execute(
            "SELECT chat, subject, piece, content FROM telegram_out"
            " WHERE bot = ? AND content IS NOT NULL ORDER BY at, piece",
            self.bot,
        )
        return [
            OutgoingMessage(chat, subject, piece, json.loads(text))
            for chat, subject, piece, text in rows
        ]

    def mark_sent(self, message: OutgoingMessage) -> None:
        self._database.execute(
            "UPDATE telegram_out SET content = NULL"
            " WHERE bot = ? AND chat = ? AND subject = ? AND piece = ?",
            *(self.bot, message.chat, message.subject, message.piece),
        )


def _split(text: str) -> list[str]:
    """The text as messages that Telegram takes, cut at line ends where it can be."""
    pieces = []
    rest = text.encode(errors="replace").decode()
    while rest:
        piece = (
            rest[:_MAX_UNITS].encode("utf-16-le")[: 2 * _MAX_UNITS].decode("utf-16-le", "ignore")
        )
        if piece != rest and (cut := piece.rfind("\n")) > len(piece) // 2:
            piece = piece[: cut + 1]
        pieces.append(piece)
        rest = rest[len(piece) :]
    return [piece for piece in pieces if piece.strip()]
