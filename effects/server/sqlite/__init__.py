"""A Django database backend: SQLite with safe checkpoints."""
