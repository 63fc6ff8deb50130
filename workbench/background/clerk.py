"""The process that runs DBOS for one worker, and hands it tasks over a pipe.

DBOS allows one instance and one database to a process. Out here it leaves a program free to open
many workbenches, or to use DBOS itself. It ends when the worker's pipe closes.
"""

import json
import os
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, error

from workbench.background.queue import SHARED, Terms
from workbench.background.roster import Roster

# Pinned, because DBOS hands work only to workers of the version that queued it.
_FORMAT = "1"
_POLL_SECONDS = 0.1
_TIDY_SECONDS = 1.0


class Clerk:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._roster = Roster(Path(terms.state), terms.url)
        self._handed: dict[str, threading.Event] = {}
        self._due: list[str] = []
        self._news = threading.Event()
        self._writing = threading.Lock()
        self._hand_over = DBOS.workflow(name="task", max_recovery_attempts=None)(
            lambda task: self._hold(task)
        )

    def work(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        self._launch()
        self.tell(ready=True)
        tidied = 0.0
        while True:
            self._news.clear()
            due, self._due = self._due, []
            self._enqueue(due)
            if time.monotonic() > tidied + _TIDY_SECONDS:
                self._tidy()
                tidied = time.monotonic()
            self._news.wait(_TIDY_SECONDS)

    def tell(self, **message: object) -> None:
        with self._writing:
            sys.stdout.write(json.dumps(message) + "\n")
            sys.stdout.flush()

    def _launch(self) -> None:
        terms = self._terms
        DBOS(
            config={
                "name": "workbench",
                "system_database_url": _database_url(terms),
                "sys_db_pool_size": 3,
                "application_version": _FORMAT,
                "executor_id": terms.worker,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "enable_otlp": False,
                "log_level": "CRITICAL",
            }
        )
        DBOS.listen_queues([terms.queue])
        DBOS.launch()
        DBOS.register_queue(
            terms.queue,
            worker_concurrency=terms.concurrency,
            polling_interval_sec=_POLL_SECONDS,
            on_conflict="always_update",
        )

    def _hold(self, task: str) -> None:
        """The whole workflow. The work is in the journal, so DBOS may repeat this freely."""
        fresh = threading.Event()
        if (done := self._handed.setdefault(task, fresh)) is fresh:
            self.tell(task=task)
        done.wait()

    def _listen(self) -> None:
        try:
            for line in sys.stdin:
                message = json.loads(line)
                if "done" in message:
                    self._handed.pop(message["done"]).set()
                else:
                    self._due = message["due"]
                    self._news.set()
        finally:
            os._exit(0)

    def _enqueue(self, tasks: list[str]) -> None:
        if not tasks:
            return
        queued = DBOS.list_workflows(status=["ENQUEUED", "PENDING"], load_output=False)
        known = {each.input["args"][0] for each in queued if each.input}
        for task in tasks:
            if task not in known:
                with (
                    suppress(error.DBOSQueueDeduplicatedError),
                    SetEnqueueOptions(deduplication_id=task),
                ):
                    DBOS.enqueue_workflow(self._terms.queue, self._hand_over, task)

    def _tidy(self) -> None:
        """Drops what is over, and what dead workers held: the journal offers that again."""
        workflows = DBOS.list_workflows(load_input=False, load_output=False)
        own_queues = {queue.name for queue in DBOS.list_queues()} - {SHARED}
        holders = {each.executor_id or "" for each in workflows if each.status == "PENDING"}
        others = (own_queues | holders) - {self._terms.worker}
        dead = {worker for worker in others if not self._roster.is_alive(worker)}
        over = [
            each.workflow_id
            for each in workflows
            if each.status not in ("ENQUEUED", "PENDING")
            or each.queue_name in dead
            or (each.status == "PENDING" and each.executor_id in dead)
        ]
        if over:
            DBOS.delete_workflows(over)
        for queue in own_queues & dead:
            DBOS.delete_queue(queue)


def _database_url(terms: Terms) -> str:
    if terms.url:
        return f"postgresql://{terms.url.partition('://')[2]}"
    # Relative, because a URL cannot hold every path.
    os.chdir(terms.state)
    try:
        with closing(sqlite3.connect("queue.db", timeout=30)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError:
        pass  # Another clerk is making the same change.
    except sqlite3.DatabaseError:
        # It is damaged, and holds nothing that the journal does not.
        for file in Path().glob("queue.db*"):
            file.unlink(missing_ok=True)
    return "sqlite:///queue.db"


if __name__ == "__main__":
    try:
        Clerk(Terms(**json.loads(sys.stdin.readline()))).work()
    except Exception as failure:
        cause = str(failure).strip().partition("\n")[0] or type(failure).__name__
        sys.stdout.write(f"{cause}\n")
        sys.stdout.flush()
    finally:
        os._exit(1)
