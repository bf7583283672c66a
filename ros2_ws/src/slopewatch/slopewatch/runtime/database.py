"""Opens the station's SQLite files."""

import sqlite3
import uuid
from pathlib import Path

from slopewatch.errors import SlopewatchError
from slopewatch.runtime.files import lock, set_aside

VERSION = 1


def open_database(path: Path, schema: str) -> sqlite3.Connection:
    """Makes the file if need be. A damaged one is set aside, and a new one takes its place."""
    with lock(path.with_suffix(".lock"), wait=True):
        try:
            return _connect(path, schema)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            set_aside(path)
            return _connect(path, schema)


def identity(database: sqlite3.Connection) -> str:
    """Tells this file from an earlier one whose row numbers it repeats."""
    return str(database.execute("SELECT id FROM identity").fetchone()[0])


def _connect(path: Path, schema: str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=10, check_same_thread=False)
    try:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise SlopewatchError(f"{path} is from a newer release")
        database.execute("PRAGMA journal_mode = WAL")
        if version == 0:
            database.executescript(
                f"BEGIN; {schema}; CREATE TABLE identity AS SELECT '{uuid.uuid4().hex[:8]}' AS id;"
                f"PRAGMA user_version = {VERSION}; COMMIT"
            )
    except BaseException:
        database.close()
        raise
    return database
