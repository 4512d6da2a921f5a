"""Send mail by SMTP: a call that can be neither undone nor checked.

Copy this for anything that cannot be taken back, such as a text message or a page.

- With no undo, the call is staged: a worker sends it, and only if its branch wins.
- With no check, a lost answer goes to a person, and the mail is not sent again. So the tool says exactly which
  failures prove that nothing was sent, and puts the effect's id in the Message-ID for that person to search for.
- `validate` runs when the call is staged, so the agent hears of a bad address while it can still mend it.

Needs SMTP_HOST and SMTP_SENDER. Optional: SMTP_PORT (587), SMTP_LOGIN (user:password) and SMTP_STARTTLS=no.
"""

import os
import smtplib
import ssl
from contextlib import closing, suppress
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate

from effects import Effect, NotApplied, current_effect, effect

HOST = os.environ["SMTP_HOST"]
PORT = int(os.environ.get("SMTP_PORT", 587))
SENDER = Address(addr_spec=os.environ["SMTP_SENDER"])

# The server said no. With one recipient, none of these leaves a mail behind.
REFUSALS = (smtplib.SMTPSenderRefused, smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError)


@effect(key=lambda to, **_: f"inbox:{to.lower()}", not_applied=REFUSALS)
def send_mail(to: str, subject: str, text: str) -> str:
    """Send a plain-text mail to one address. Returns its Message-ID."""
    message = _compose(to, subject, text)
    message["Message-ID"] = message_id = f"<{current_effect().id}@{SENDER.domain}>"
    with closing(_connect()) as server:
        server.send_message(message)
        with suppress(OSError):  # The server has taken the mail. A lost goodbye must not put that in doubt.
            server.quit()
    return message_id


@send_mail.validate
def can_be_composed(e: Effect) -> None:
    _compose(**e.args)


def _compose(to: str, subject: str, text: str) -> EmailMessage:
    message = EmailMessage()
    try:
        message["To"] = Address(addr_spec=to)
    except Exception as error:  # The parser raises several unrelated types.
        raise NotApplied(f"{to!r} is not one mail address.") from error
    if len(subject.splitlines()) > 1:
        raise NotApplied("The subject must be one line.")
    message["From"], message["Subject"], message["Date"] = SENDER, subject.strip(), formatdate()
    message.set_content(text, cte="quoted-printable")
    return message


def _connect() -> smtplib.SMTP:
    """Whatever fails here, fails before any mail is handed over."""
    try:
        server = smtplib.SMTP(HOST, PORT, local_hostname=SENDER.domain, timeout=60)
        if os.environ.get("SMTP_STARTTLS") != "no":
            server.starttls(context=ssl.create_default_context())
        if login := os.environ.get("SMTP_LOGIN"):
            user, _, password = login.partition(":")
            server.login(user, password)
    except OSError as error:
        raise NotApplied(f"Cannot use the mail server at {HOST}:{PORT}: {error}") from error
    return server
