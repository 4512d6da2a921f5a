"""Running `quiesce` as a user does, and waiting for things."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
QUIESCE = [sys.executable, str(ROOT / "manage.py")]
PART_MARKS = {"web": "effects.server.wsgi:application", "worker": "parts worker", "webhooks": "parts webhooks"}


def eventually(condition, timeout=60, interval=0.05):
    """Wait until `condition()` is true and return its value. A failed assertion inside it counts as not yet."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = condition()
            assert value, f"still {value!r} after {timeout} s"
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(interval)
        else:
            return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(changes):
    """This process's environment, without the test session's own ledger."""
    inherited = {k: v for k, v in os.environ.items() if k not in ("QUIESCE_DATA", "DJANGO_SETTINGS_MODULE")}
    return inherited | {name: str(value) for name, value in (changes or {}).items()}


def quiesce(*arguments, cwd, env=None, input="", timeout=120, program=QUIESCE):
    """Run a command to its end. Returns the `CompletedProcess`, with text."""
    command = [*program, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment(env), input=input, capture_output=True, text=True, timeout=timeout
    )


class Process:
    """A long-running `quiesce` command in a process group of its own, with its output in the file `log`."""

    program = QUIESCE

    def __init__(self, *arguments, log, cwd, env=None):
        self.arguments, self.log, self.cwd, self.env = arguments, Path(log), cwd, env or {}
        self.popen = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *error):
        self.stop(timeout=5)
        print(self.logs())  # pytest shows it when a test fails.

    def start(self):
        with self.log.open("a") as log:
            self.popen = subprocess.Popen(
                [*self.program, *map(str, self.arguments)],
                cwd=self.cwd,
                env=environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def logs(self):
        return self.log.read_text()

    def wait_for(self, text, times=1):
        """Wait until the output has had `text` that many times. Fails at once if the command ends first."""

        def printed():
            ended = self.popen.poll() is not None
            if self.logs().count(text) >= times:
                return True
            if ended:
                raise RuntimeError(f"quiesce {self.arguments[0]} ended:\n{self.logs()}")
            return False

        eventually(printed, timeout=120)

    def descendants(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def pids(self, part):
        """The live processes of "web", "worker", "webhooks" or "redis"."""
        found = []
        for child in self.descendants():
            with suppress(psutil.Error):
                if PART_MARKS.get(part, "redis.sock") in " ".join(child.cmdline()):
                    found.append(child.pid)
                    if part == "web":  # granian serves from a child, whose command line does not say so.
                        found += [server.pid for server in child.children()]
        return found

    def signal(self, part, number=signal.SIGKILL):
        """Signal a part. If that kills it, the supervisor starts another."""
        for pid in eventually(lambda: self.pids(part)):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self):
        """`kill -9` the command, and wait until its parts have gone with it."""
        parts = self.descendants()
        self.popen.kill()
        self.popen.wait()
        eventually(lambda: not any(map(alive, parts)))

    def stop(self, timeout=60):
        """Stop it with SIGTERM, or else SIGKILL. Returns its exit status."""
        if self.popen.poll() is None:
            self.popen.terminate()
            try:
                self.popen.wait(timeout)
            except subprocess.TimeoutExpired:
                self.kill()
        return self.popen.returncode

    def restart(self):
        self.stop()
        self.start()


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
