"""Runs the program of each seed that arrives on standard input, with a process for each delivery.

They are forked from one that has imported everything and has no threads, which is quick and leaves no lock held.
"""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress

from effects import SpeculativeEffectViolation
from tests.whole_stack import agent, http_faults, tools, values
from tests.whole_stack.generator import generate
from tests.whole_stack.styles import Attempt
from tests.whole_stack.world import World

FORK = multiprocessing.get_context("fork")
AT_ONCE = 24
HUNG_AFTER = 120


def deliver(program, request, number):
    os.setpgrp()
    delivery, name = request.deliveries[number], f"{request.name}.{number}"
    with http_faults.injected(World(program.seed), name, program.http_fault_rate):
        Attempt(program.seed, request, delivery, name).make()
        for thread in threading.enumerate():
            if thread.name.startswith("quiesce-") and not thread.daemon:
                thread.join()  # A race's losers go on after it has returned.
    if agent.process_pool.cache_info().currsize:
        with agent.process_pool() as pool:
            pool.submit(_live_until_reported, delivery.patience).result()
    _live_until_reported(delivery.patience)
    World(program.seed).note("exited", delivery=name)


def _live_until_reported(patience):
    """As a long-lived agent does. Only those that are killed take an outcome with them."""
    channel = agent.shared_ledger(patience).channel
    channel.flush()
    while channel.unreported():
        time.sleep(0.05)


def play(seed):
    program, running = generate(seed), {}
    waiting = {request.name: list(range(len(request.deliveries))) for request in program.requests}
    deadline = time.monotonic() + HUNG_AFTER
    while (running or any(waiting.values())) and time.monotonic() < deadline:
        for request in program.requests:
            numbers = waiting[request.name]
            while numbers and not (request.deliveries[numbers[0]].after_the_last and request in running.values()):
                process = FORK.Process(target=deliver, args=(program, request, numbers.pop(0)))
                process.start()
                running[process] = request
        time.sleep(0.02)
        running = {process: request for process, request in running.items() if process.is_alive()}
    if running:
        _signal_deliveries(signal.SIGUSR1)  # They log where each thread is.
        time.sleep(1)
        _signal_deliveries(signal.SIGKILL)
    World(seed).note("finished", hung=bool(running))


def _signal_deliveries(number):
    for process in multiprocessing.active_children():
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)


def _stop(*_):
    _signal_deliveries(signal.SIGKILL)
    os._exit(1)


def _warm_up():
    """Do what is done on first use. It would be slow in every process, and a fork in the middle of it can hang."""
    for tool in tools.READS.values():
        tool.codecs.args.as_hinted({"thing": "0:a"})
    for tool in tools.TOOLS.values():
        assert tool.declaration
        assert tool.traits
        call = tool.by_name(("0:a", "r", 0), {})
        for make in values.VALUES.values():
            arguments = make("a secret", "a password")
            values.unprotected(arguments)
            with suppress(SpeculativeEffectViolation):
                tool.codecs.args.digest(tool.codecs.args.encode(call | arguments).values, None)
        result = tools.result_of(call | {"tool": tool.name}, "ref")
        tool.codecs.result.decode(tool.codecs.result.encode(result, ()).json)


def main():
    _warm_up()
    faulthandler.register(signal.SIGUSR1)
    with ProcessPoolExecutor(AT_ONCE, FORK, signal.signal, (signal.SIGTERM, _stop)) as players:
        for seed in sys.stdin:
            players.submit(play, int(seed)).add_done_callback(Future.result)  # It logs an exception.


if __name__ == "__main__":
    main()
