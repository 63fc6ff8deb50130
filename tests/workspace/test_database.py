"""Migrations, transactions and leases behave alike on SQLite and PostgreSQL."""

import threading
from contextlib import closing

import pytest

from workbench import InputError, WorkbenchError
from workbench.errors import LeaseTakenError
from workbench.workspace.database import Database

FIRST = ["CREATE TABLE notes (body TEXT)"]
SECOND = ["ALTER TABLE notes ADD COLUMN stars INTEGER DEFAULT 3"]


@pytest.fixture(params=["sqlite", "postgres"])
def connect(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    opened = []

    def open_(*migrations):
        opened.append(Database.open(tmp_path / "notes.db", url, "notes", migrations))
        return opened[-1]

    yield open_
    for database in opened:
        database.close()


def test_an_older_format_is_migrated_and_a_newer_one_refused(connect):
    connect(FIRST).execute("INSERT INTO notes VALUES (?)", "100% kept")
    assert connect(FIRST, SECOND).execute("SELECT * FROM notes") == [("100% kept", 3)]
    with pytest.raises(InputError, match="Upgrade Workbench"):
        connect(FIRST)


def test_a_failed_transaction_leaves_nothing(connect):
    database = connect(FIRST)
    with pytest.raises(WorkbenchError), database.transaction():
        database.execute("INSERT INTO notes VALUES ('half')")
        database.execute("INSERT INTO missing VALUES (1)")
    assert database.execute("SELECT * FROM notes") == []


def test_a_lease_has_one_holder(connect):
    one, other = connect(FIRST), connect(FIRST)
    with one.lease("a"):
        with pytest.raises(LeaseTakenError), other.lease("a"):
            pass
        assert other.is_leased("a")
        assert not other.is_leased("b")
    assert not other.is_leased("a")


def test_asking_about_a_lease_keeps_nobody_from_it(connect):
    taker, asker, done = connect(FIRST), connect(FIRST), threading.Event()

    def ask():
        while not done.is_set():
            asker.is_leased("a")

    asking = threading.Thread(target=ask)
    asking.start()
    try:
        for _ in range(40):
            with taker.lease("a"):
                assert asker.is_leased("a")
    finally:
        done.set()
        asking.join()


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("not a database" * 100)
    with pytest.raises(WorkbenchError, match=r"notes\.db cannot be used"):
        Database.open(tmp_path / "notes.db", None, "notes", [FIRST])


def test_text_that_cannot_be_encoded_is_bad_input(connect):
    with pytest.raises(InputError, match="not valid Unicode"):
        connect(FIRST).execute("SELECT * FROM notes WHERE body = ?", "\udcff")


def test_a_nul_is_bad_input_and_no_failure_of_postgres(tmp_path, postgres_url):
    with closing(Database.open(tmp_path / "unused", postgres_url, "notes", [FIRST])) as database:
        with pytest.raises(InputError, match="NUL"):
            database.execute("SELECT * FROM notes WHERE body = ?", "a\0")
        assert database.execute("SELECT * FROM notes") == []
