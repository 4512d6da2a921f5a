"""Keeps child processes running, and makes sure that none outlives its parent."""

import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.05
FIRST_DELAY, LONGEST_DELAY = 0.25, 15.0
# A part that ran this long is not in a crash loop, so its back-off starts afresh.
STEADY_SECONDS = 5.0

# The guard leads a part's process group and reads a pipe that only the supervisor holds. When the pipe closes,
# even by `kill -9`, it kills the group, so no orphan keeps the port. The group also keeps a terminal's Ctrl-C
# from reaching the parts, which lets the supervisor stop them in order.
GUARD = ["/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -9 0"]


class StartupError(ChildProcessError):
    """A part stopped before it was ready."""


@dataclass
class Part:
    """One supervised process, with whatever it spawns."""

    name: str
    command: list[str]
    _process: subprocess.Popen[bytes] = field(init=False)
    _guard: subprocess.Popen[bytes] = field(init=False)
    _started_at: float = 0.0
    _restart_at: float | None = None
    _delay: float = FIRST_DELAY

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def start(self) -> None:
        self._guard = subprocess.Popen(GUARD, stdin=subprocess.PIPE, process_group=0)
        # With an arena for each thread, glibc would keep a large run's memory once for each thread that loaded it.
        env = {"MALLOC_ARENA_MAX": "1", **os.environ}
        self._process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, env=env, process_group=self._guard.pid)
        self._started_at, self._restart_at = time.monotonic(), None

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._guard.returncode is None:
            self._guard.send_signal(signal.SIGCONT)  # A paused guard would never see its pipe close.
            self._guard.communicate()

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self.start()
        elif not self.running:
            self.kill()
            if now - self._started_at >= STEADY_SECONDS:
                self._delay = FIRST_DELAY
            logger.warning("%s exited with %d; restarting in %g s", self.name, self._process.returncode, self._delay)
            self._restart_at = now + self._delay
            self._delay = min(self._delay * 2, LONGEST_DELAY)


class Supervisor:
    """Starts parts in stages, and stops the stages in reverse, giving each `grace` seconds to finish its work."""

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._stages: list[list[Part]] = []

    def start(self, *parts: Part, ready: Callable[[], bool] = lambda: True) -> None:
        self._stages.append(stage := [])
        for part in parts:
            part.start()
            stage.append(part)
        while not ready():
            if failed := next((part for part in parts if not part.running), None):
                raise StartupError(f"{failed.name} stopped while starting. Its own message is above.")
            time.sleep(POLL_SECONDS)

    def run_forever(self) -> None:
        while True:
            for part in self._parts():
                part.keep_running()
            time.sleep(FIRST_DELAY)

    def stop(self) -> None:
        try:
            for stage in reversed(self._stages):
                self._drain(stage)
        finally:
            for part in self._parts():
                part.kill()

    def _parts(self) -> list[Part]:
        return [part for stage in self._stages for part in stage]

    def _drain(self, stage: list[Part]) -> None:
        deadline = time.monotonic() + self._grace
        for part in stage:
            part.terminate()
        for part in stage:
            while part.running and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
            if part.running:
                logger.warning("%s was still busy after %g s and is killed", part.name, self._grace)
                part.kill()


def _interrupt(number: int, frame: FrameType | None) -> None:
    # Process managers often signal a process and then its group. Only a second Ctrl-C cuts the drain short.
    for repeated in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(repeated, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def supervising(grace: float) -> Iterator[Supervisor]:
    """A supervisor whose parts stop when the block ends. A signal to stop raises `KeyboardInterrupt` in the block."""
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Under nohup, a closed terminal stops nothing.
        signal.signal(signal.SIGHUP, _interrupt)
    supervisor = Supervisor(grace)
    try:
        yield supervisor
    finally:
        supervisor.stop()
