"""A real Chromium. Any script error or breach of the content security policy fails the test that caused it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright keeps an event loop running, which would upset the tests of other modules.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def new_page(browser):
    """`new_page(**context_options)` gives a page with cookies of its own."""
    contexts, faults = [], []

    def open_page(**options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def sign_in(new_page):
    """`sign_in(stack, name, role="operator", **context_options)` gives that person's page, open at the queue."""

    def signed_in(stack, name, role="operator", **options):
        printed = stack.cli("person", "add", name, "--role", role, check=False)
        link = (printed if printed.returncode == 0 else stack.cli("person", "link", name)).stdout.split()[-1]
        page = new_page(**options)
        page.goto(link)
        page.wait_for_url("**/escalations/")
        return page

    return signed_in
