"""What must stay out of the log."""

import logging
import re


def without_secrets(record: logging.LogRecord) -> bool:
    """Django logs the address of a request that failed. It may be an unspent link, or have a search in its query."""
    if vars(record).pop("request", None):
        record.msg, record.args = re.sub(r"(?<=/sign-in/link/)[\w-]+", "…", record.getMessage()), ()
    return True
