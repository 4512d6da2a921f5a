"""Keeping data: backups, restoring them, and pruning what is settled."""
