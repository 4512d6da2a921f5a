"""A program that forks in the middle of a run: `python -m tests.limits.forking HOW FOLDER`. It prints the ending."""

import multiprocessing
import os
import sys

from effects import Ledger
from tests.limits import tools
from tests.limits.playing import win

how, folder = sys.argv[1:]
ledger, forks = Ledger(patience=60), multiprocessing.get_context("fork")
paths = [f"{folder}/child-{number}" for number in range(4)]


def create(path):
    with winner:
        tools.create(path)


def own_run(path):
    assert win(ledger, lambda: tools.create(path)).status == "committed"


def in_processes(target):
    children = [forks.Process(target=target, args=[path]) for path in paths]
    for child in children:
        child.start()
    for child in children:
        child.join()
        assert child.exitcode == 0


with ledger.run("parent") as run:
    with run.branch("winner") as winner:
        tools.create(f"{folder}/before")
        if how == "children have their own runs":
            in_processes(own_run)
        elif how == "children call in the parent's branch":
            in_processes(create)
        elif how == "a pool calls in the parent's branch":
            with forks.Pool(4) as pool:
                pool.map(create, paths)
        elif how == "children exit through the parent's blocks":
            for path in paths:
                if os.fork() == 0:
                    sys.exit(create(path))
                os.wait()
        tools.create(f"{folder}/after")
    run.select("winner")
print(run.wait(timeout=120).status)
