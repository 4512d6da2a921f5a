"""SQLite, with every checkpoint made under the write lock.

Before 3.51.3, a checkpoint that starts just as another connection restarts the write-ahead log can lose committed pages
(https://sqlite.org/wal.html#walresetbug). Only a writer restarts the log, but automatic checkpoints run beside writers,
so they are turned off. The checkpoint on closing the last connection is safe, since it locks the whole file.
"""

import logging
import os
import sqlite3
from contextlib import closing
from typing import Any

from django.db.backends.sqlite3 import base

logger = logging.getLogger(__name__)

# About the 1,000 pages at which SQLite would make a checkpoint itself.
LOG_BYTES = 4 * 1024 * 1024


class DatabaseWrapper(base.DatabaseWrapper):
    _checkpointed_at_size = 0

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        connection: sqlite3.Connection = super().get_new_connection(conn_params)
        connection.execute("PRAGMA wal_autocheckpoint=0")
        # A restart cuts the file back to this size, so a larger file means that a checkpoint is due.
        connection.execute(f"PRAGMA journal_size_limit={LOG_BYTES}")
        return connection

    def create_cursor(self, name: str | None = None) -> base.SQLiteCursorWrapper:
        """Every transaction, and every statement outside one, starts here."""
        if not self.connection.in_transaction:
            size = self._log_size()
            if size > LOG_BYTES and size != self._checkpointed_at_size:
                self._checkpointed_at_size = size
                self._checkpoint()
        cursor: base.SQLiteCursorWrapper = super().create_cursor(name)
        return cursor

    def _log_size(self) -> int:
        try:
            return os.stat(f"{self.settings_dict['NAME']}-wal").st_size
        except FileNotFoundError:
            return 0

    def _checkpoint(self) -> None:
        """It waits for nobody. The FULL mode would wait for a backup, and drops the lock if it cannot get it."""
        try:
            with closing(sqlite3.connect(self.settings_dict["NAME"], timeout=0)) as lock:
                lock.execute("BEGIN IMMEDIATE")
                self.connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        except sqlite3.OperationalError as error:
            # The log still holds every commit, and the next one brings another try.
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                logger.warning("SQLite could not make a checkpoint: %s", error)
