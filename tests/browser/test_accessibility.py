"""axe-core on every page, light and wide, then dark and at phone width, with long values and with none."""

import re
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.conf import settings

from tests.access.test_every_url import ALLOWED
from tests.escalations import tools
from tests.escalations.desk import CARD, opened
from tests.support import free_port

LONG = "Unbroken" * 14
LOOKS = {
    "light": {"width": 1280, "height": 800},
    "dark": {"width": 375, "height": 700},
}
LISTS = ["/escalations/", "/runs/", "/overview/", "/reports/", "/webhooks/"]
PAGES = [route for route, methods in ALLOWED.items() if "GET" in methods and route.endswith("/") and route != "/"]
AXE = Axe().axe_script
SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(({impact}) => impact === "serious" || impact === "critical")
    .map(({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 200)}`)"""


class Audit:
    def __init__(self, root):
        self.root, self.faults, self.paths = root, [], set()

    def look(self, page):
        """Examine the page as it stands."""
        page.wait_for_load_state()
        page.evaluate(AXE)
        self.paths.add(urlsplit(page.url).path)
        found = ["it shows a redacted value"] if CARD in page.content() else []
        for scheme, size in LOOKS.items():
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size(size)
            found += [f"{scheme}, {fault}" for fault in page.evaluate(SERIOUS)]
            if page.evaluate("document.documentElement.scrollWidth") > size["width"]:
                found.append(f"{scheme}, it scrolls sideways")
        self.faults += [f"{page.url}: {fault}" for fault in found]
        print(page.url, found)

    def visit(self, page, *urls, status=200):
        for url in urls:
            assert page.goto(url if url.startswith("http") else self.root + url).status == status, url
            self.look(page)

    def submit(self, page, button):
        with page.expect_navigation():
            page.get_by_role("button", name=button).click()
        self.look(page)

    def missed(self):
        patterns = {route: re.sub(r"<\w+>", "[^/]+", route) for route in PAGES}
        return [route for route, pattern in patterns.items() if not any(re.fullmatch(pattern, p) for p in self.paths)]


def test_the_audit_finds_a_fault_that_is_there(new_page):
    audit, page = Audit(""), new_page()
    page.set_content('<button style="width: 500px"></button>')
    audit.look(page)
    assert all(fault in " ".join(audit.faults) for fault in ("button-name", "scrolls sideways"))


@pytest.mark.timeout(1500)
def test_no_page_has_a_serious_fault(start_stack, tmp_path, sign_in, new_page):
    with opened(start_stack, tmp_path) as desk:
        audit, page = Audit(desk.stack.url), sign_in(desk.stack, "ada", "admin")
        page.route(re.compile(r"[?&]version="), lambda route: route.fulfill(status=204))
        audit.visit(page, *LISTS, "/people/", "/account/")
        audit.visit(page, "/escalations/?cause=none", status=400)
        audit.visit(page, "/nothing/", status=404)
        audit_settings(audit, page)
        audit_cases(audit, page, desk)
        audit_signing_in(audit, new_page(), desk.stack)
    assert audit.faults == []
    assert audit.missed() == []


def audit_settings(audit, page):
    page.goto(f"{audit.root}/tokens/")
    page.get_by_label("Name").fill(LONG[:60])
    audit.submit(page, "Make token")
    audit.visit(page, "/webhooks/new/")
    page.locator("[name=url]").fill(f"http://127.0.0.1:{free_port()}/{LONG}")
    page.locator("[name=allow_private]").check()
    audit.submit(page, "Add the endpoint")
    audit.visit(page, "/webhooks/1/edit/")


def audit_cases(audit, page, desk):
    outage = desk.rejected_notifications(2)
    refund, reported = desk.stray_refund(name=LONG, scope=LONG), desk.stray_refund()
    changed, unknown = desk.changed_booking(guest=LONG * 20), desk.stray(tools.send_pigeon)
    decided_on = reported.read()
    reported.decide("report", note=LONG)
    reported.wait_for_run("partial")
    audit.visit(
        page,
        *LISTS,
        "/escalations/?cause=rejected&tool=notify",
        *(case.url for case in (refund, changed, unknown, reported)),
        f"{refund.url}corrective/",
        f"{refund.url}decide/skip/",
        f"{reported.url}decisions/{decided_on['revision']}/",
        f"/runs/{refund.run_id}/",
        f"/runs/{reported.run_id}/effects/{decided_on['effect']['id']}/",
        f"/runs/{reported.run_id}/report/",
        "/webhooks/1/",
        "/webhooks/1/deliveries/1/",
        "/escalations/bulk/retry/?cause=rejected",
    )
    outage[0].decide("skip")
    audit.submit(page, "Retry the ticked cases")
    page.goto(refund.url)
    refund.decide("reject")
    audit.submit(page, "Approve and run")


def audit_signing_in(audit, page, stack):
    audit.visit(page, "/sign-in/")
    for attempt in range(1, settings.AXES_FAILURE_LIMIT + 1):
        page.locator("[name=username]").fill("nobody")
        page.get_by_label("Password").fill("mistyped")
        with page.expect_navigation():
            page.get_by_role("button", name="Sign in").click()
        if attempt in (1, settings.AXES_FAILURE_LIMIT):
            audit.look(page)
    link = stack.cli("person", "add", "grace", "--role", "viewer").stdout.split()[-1]
    page.route(re.compile(r"/link\b.*\.js"), lambda route: route.abort())  # It would press the button.
    audit.visit(page, link)
    audit.submit(page, "Sign in")
    audit.visit(page, "/people/", status=403)
    page.context.clear_cookies()
    page.goto(link)
    audit.look(page)
