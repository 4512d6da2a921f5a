"""The three example modules as one, for one stack's workers."""

from examples.calendar_tools import book_room, look_at_room
from examples.mail_tools import send_mail
from examples.s3_tools import read_document, write_document

__all__ = ["book_room", "look_at_room", "read_document", "send_mail", "write_document"]
