"""The bound on everything that a caller controls."""

PAYLOAD_BYTES = 1024 * 1024
RUN_PAYLOAD_BYTES = 64 * 1024 * 1024  # A run is held in memory whole.
NESTING = 64
KEY_CHARS = 512  # With the scope, this still fits a PostgreSQL index entry at four bytes a character.
KEYS_PER_CALL = 64
NAME_CHARS = 128
MESSAGE_CHARS = 4000
LABELS = 32
BRANCHES = 1000
EFFECTS = 100_000
READS = 100_000
SECONDS = 366 * 86_400
COMMAND_BYTES = 6 * PAYLOAD_BYTES  # A payload goes masked and whole, and quoting it can double its size.
BATCH_COMMANDS = 1000
BACKLOG_COMMANDS = 2000  # Waiting in one web process. Past it, clients are told to come back.
ALWAYS_ADMITTED = 50  # Commands in a request. So heavy clients cannot starve light ones.
REQUEST_BYTES = 16 * 1024 * 1024
