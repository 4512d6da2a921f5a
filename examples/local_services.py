"""Runs throwaway servers for calendar_tools, s3_tools and mail_tools on loopback, and prints their settings.

pip install radicale "moto[server]" aiosmtpd
python examples/local_services.py
"""

import asyncio
import logging
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from email.message import EmailMessage
from wsgiref.types import WSGIApplication

import radicale.app
import radicale.config
import urllib3
from aiosmtpd.smtp import SMTP, Envelope, Session
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

HOST = "127.0.0.1"
CALENDAR = "/agent/rooms/"
PASSWORD = "any"
BUCKET = "documents"


@contextmanager
def calendar_server() -> Iterator[int]:
    """Radicale, with one empty calendar. Gives its port."""
    with tempfile.TemporaryDirectory(prefix="radicale-") as folder:
        configuration = radicale.config.load()
        configuration.update({"auth": {"type": "none"}, "storage": {"filesystem_folder": folder}}, __name__)
        with _serving(radicale.app.Application(configuration)) as port:
            _create("MKCALENDAR", port, CALENDAR, urllib3.make_headers(basic_auth=f"agent:{PASSWORD}"))
            yield port


@contextmanager
def s3_server() -> Iterator[int]:
    """moto's S3, with one bucket. Gives its port."""
    with _serving(create_backend_app("s3")) as port:
        _create("PUT", port, f"/{BUCKET}", {})
        yield port


@contextmanager
def mail_server(deliver: Callable[[EmailMessage], object]) -> Iterator[int]:
    """aiosmtpd, which takes mail for example.com and hands it to `deliver`. Gives its port."""

    class Handler:
        async def handle_RCPT(self, _: SMTP, __: Session, envelope: Envelope, address: str, options: list[str]) -> str:
            if not address.endswith("@example.com"):
                return "550 No such mailbox"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, _: SMTP, __: Session, envelope: Envelope) -> str:
            deliver(message_from_bytes(envelope.original_content or b"", policy=policy.default))
            return "250 OK"

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(lambda: SMTP(Handler(), hostname=HOST, loop=loop), HOST, 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        loop.close()


def settings(calendar_port: int, s3_port: int, mail_port: int) -> dict[str, str]:
    """The environment that points the three tools modules at these servers."""
    return {
        "CALDAV_URL": f"http://{HOST}:{calendar_port}{CALENDAR}",
        "CALDAV_LOGIN": f"agent:{PASSWORD}",
        "S3_BUCKET": BUCKET,
        "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{s3_port}",
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "SMTP_HOST": HOST,
        "SMTP_PORT": str(mail_port),
        "SMTP_SENDER": "agent@example.com",
        "SMTP_STARTTLS": "no",
    }


@contextmanager
def _serving(application: WSGIApplication) -> Iterator[int]:
    server = make_server(HOST, 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server.server_port
    finally:
        server.shutdown()


def _create(method: str, port: int, path: str, headers: dict[str, str]) -> None:
    response = urllib3.request(method, f"http://{HOST}:{port}{path}", headers=headers)
    if response.status >= 300:
        raise RuntimeError(f"{method} {path} was answered {response.status}")


def main() -> None:
    for noisy in ("werkzeug", "radicale"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with suppress(KeyboardInterrupt), calendar_server() as calendar, s3_server() as s3, mail_server(print) as mail:
        for name, value in settings(calendar, s3, mail).items():
            print(f"export {name}={value}")
        print("# Ready. Mail appears here. Ctrl-C stops the servers and forgets what they hold.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
