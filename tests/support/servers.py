"""Private PostgreSQL and Redis servers on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis

from effects.server.parts import redis_program

from .processes import eventually, free_port


class Server:
    """Runs inside a `with`. `stop` and `start` again keep its port and its data."""

    user = None
    stop_signal = signal.SIGTERM

    def __enter__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="quiesce-server-"))
        self.prepare()
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.popen = subprocess.Popen(self.command(), cwd=self.folder, user=self.user, stdout=log, stderr=log)
        eventually(lambda: self.popen.poll() is not None or self.answers())
        assert self.popen.poll() is None, (self.folder / "log").read_text()

    def stop(self, number=None):
        self.popen.send_signal(number or self.stop_signal)
        self.popen.wait()

    def restart(self):
        self.stop()
        self.start()


class Redis(Server):
    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        program = redis_program()
        assert program, "Install redis-server, or run `make test`, which does."
        return [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def flush(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()


def postgres_program(name):
    """Debian keeps PostgreSQL's programs off the PATH."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    program = shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"]]))
    assert program, "Install PostgreSQL, or run `make test`, which does."
    return program


class Postgres(Server):
    """`durable=False` skips fsync, which loses nothing unless the machine itself crashes."""

    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    stop_signal = signal.SIGINT  # Its fast shutdown, which does not wait for clients.

    def __init__(self, durable=False):
        self.durable = durable
        self.numbers = itertools.count(1)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"ledger_{next(self.numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def prepare(self):
        if self.user:
            shutil.chown(self.folder, self.user)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        command = [postgres_program("initdb"), *options, "data"]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def command(self):
        options = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": self.durable,
        }
        return [postgres_program("postgres"), "-D", "data", *(f"--{name}={value}" for name, value in options.items())]

    def answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True
