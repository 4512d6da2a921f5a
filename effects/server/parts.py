"""The kinds of process that make up a deployment. Run as a module, it is one of the two kinds of worker."""

import shutil
import sys
from pathlib import Path

import django

from effects.server.supervisor import Part
from effects.server.tuning import importing, spare_the_collector

# -P keeps the current directory off the path, where a user's file could shadow a library.
PYTHON = [sys.executable, "-P", "-m"]

# Agents' requests share transactions, so this bounds a batch as well as the connections to the database.
WEB_THREADS = 16


def web(host: str, port: int, processes: int = 1) -> Part:
    options = {
        "interface": "wsgi",
        "host": host,
        "port": port,
        "workers": processes,
        "blocking-threads": WEB_THREADS,
        "blocking-threads-idle-timeout": 600,  # A thread takes its database connection with it.
        "workers-kill-timeout": 5,
        "log-level": "error",  # Its warnings are about threads that outnumber cores, which ours mostly do not use.
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    return Part("web", [*PYTHON, "granian", *flags, "--respawn-failed-workers", "effects.server.wsgi:application"])


def workers(tools: str, count: int) -> list[Part]:
    """`count` processes for checks, undos and staged calls, and one that delivers webhooks."""
    steps = [Part(f"worker {number}", [*PYTHON, __name__, "worker", tools]) for number in range(1, count + 1)]
    return [*steps, Part("webhooks", [*PYTHON, __name__, "webhooks"])]


def redis_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def redis(program: str, socket: Path) -> Part:
    """A Redis that only its owner can reach. It saves nothing, since the database owns pending work."""
    options = {"port": 0, "unixsocket": socket, "unixsocketperm": 600, "dir": socket.parent, "save": ""}
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    return Part("redis", [program, *flags, "--logfile", "redis.log"])


def _work(kind: str, *arguments: str) -> None:
    with importing():
        django.setup()
    spare_the_collector()
    if kind == "worker":
        from effects.worker import run as run_steps

        run_steps(*arguments)
    else:
        from escalations.webhooks import run as run_webhooks

        run_webhooks()


if __name__ == "__main__":
    _work(*sys.argv[1:])
