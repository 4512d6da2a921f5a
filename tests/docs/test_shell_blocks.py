"""The quick start and the README's commands, typed into real shells block by block."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
from contextlib import ExitStack

import psutil
import pytest
from playwright.sync_api import sync_playwright

from tests.docs.pages import blocks
from tests.support import ROOT, eventually, free_port
from tests.support.processes import environment

PROMPT = "[ready for more]"


class Terminal:
    """A shell that stops at the first command that fails."""

    def __init__(self, log, cwd, env):
        self._log, self._typed = log, 0
        with log.open("w") as output:
            self._shell = subprocess.Popen(
                ["bash", "-e"],
                cwd=cwd,
                env=environment(env),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                text=True,
                start_new_session=True,
            )

    def type(self, commands):
        self._shell.stdin.write(f"{{\n{commands}\n}} </dev/null; echo '{PROMPT}'\n")
        self._shell.stdin.flush()
        self._typed += 1

    def shows(self, text):
        """Wait for `text`, in which `...` stands for anything."""
        pattern = ".*".join(map(re.escape, text.split("...")))
        return self._until(lambda output: re.search(pattern, output, re.DOTALL))

    def finishes(self):
        self._until(lambda output: output.count(PROMPT) == self._typed)

    def link(self):
        return self._until(lambda output: re.search(r"signs you in, once:\s+(\S+)\n", output))[1]

    def close(self):
        if self._shell.poll() is None:
            started = psutil.Process(self._shell.pid).children(recursive=True)
            os.killpg(self._shell.pid, signal.SIGTERM)
            psutil.wait_procs(started, timeout=120)
        self._shell.communicate()
        print(self._log.read_text())

    def _until(self, found):
        def look():
            ended = self._shell.poll() is not None
            if not (value := found(self._log.read_text())) and ended:
                pytest.fail(self._log.read_text())
            return value

        return eventually(look, timeout=600)


@pytest.fixture
def open_terminal(tmp_path_factory):
    with ExitStack() as terminals:

        def open_in(cwd, **env):
            terminal = Terminal(tmp_path_factory.mktemp("terminal") / "output", cwd, env)
            terminals.callback(terminal.close)
            return terminal

        yield open_in


def approve_the_only_case(link):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(link)
        page.wait_for_url("**/escalations/")
        page.locator("main a[href*='/escalations/'][href*='-']").first.click()
        with page.expect_response(lambda response: response.request.method == "POST"):
            page.get_by_role("button", name="Approve and run").click()


@pytest.mark.timeout(1200)
def test_the_quick_start_goes_from_an_empty_folder_to_an_approved_corrective(open_terminal, tmp_path):
    # Quiesce is really built and installed. Only its dependencies are borrowed, to save fetching them again.
    first = terminal = open_terminal(tmp_path)
    borrow = f"echo {sysconfig.get_path('purelib')} > $(echo .venv/lib/*/site-packages)/borrowed.pth"
    port, approved = str(free_port()), False

    for language, text in blocks("docs/quickstart.md"):
        text = text.replace("8000", port).replace("/path/to/quiesce", f"--no-deps {shlex.quote(str(ROOT))}")
        if language == "python":
            (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "text":
            terminal.shows(text)
            if text.startswith("escalated"):
                approve_the_only_case(first.link())
                approved = True
        elif text.startswith("quiesce up"):
            first.type(f"{borrow}\n{text}")
            first.link()
            terminal = open_terminal(tmp_path)
        else:
            assert language == "sh"
            terminal.type(text)

    assert approved
    terminal.type("quiesce person link admin")
    assert terminal.shows(f"http://127.0.0.1:{port}/...{PROMPT}")
    terminal.finishes()


@pytest.mark.timeout(1200)
def test_the_readmes_commands_are_the_demo_and_this_suite(open_terminal):
    [commands] = [text for language, text in blocks("README.md") if language != "python"]
    demo, test = (line.partition("#")[0].strip() for line in commands.splitlines())
    assert test in (ROOT / ".ci" / "run").read_text()
    # The environment that runs this test is already installed, and must not be changed under it.
    terminal = open_terminal(ROOT, MAKEFLAGS=f"BIN={sysconfig.get_path('scripts')}")
    terminal.type(f"{demo} --old-file=.venv/.installed")
    assert terminal.link().startswith("http://127.0.0.1:")
