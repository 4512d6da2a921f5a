"""axe-core on every page, light and wide, then dark and at phone width, with long values and with none."""

import re

from axe_playwright_python.sync_playwright import Axe

from tests.escalations import tools
from tests.escalations.desk import CARD, opened
from tests.support import free_port

LONG = "Unbroken" * 14
LOOKS = {
    "light": {"width": 1280, "height": 800},
    "dark": {"width": 375, "height": 700},
}
LISTS = ["/escalations/", "/runs/", "/overview/", "/reports/", "/webhooks/", "/tokens/", "/people/", "/account/"]


def faults(page):
    """The serious faults of the page as it stands, in each look."""
    found = []
    for scheme, size in LOOKS.items():
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        for violation in Axe().run(page).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                found.append((page.url, scheme, violation["id"], violation["nodes"][0]["html"][:200]))
        if page.evaluate("document.documentElement.scrollWidth") > size["width"]:
            found.append((page.url, scheme, "the page scrolls sideways"))
    return found


def faults_at(page, url):
    assert page.goto(url).status == 200, url
    assert CARD not in page.content(), url
    return faults(page)


def test_no_page_has_a_serious_fault(start_stack, tmp_path, sign_in, new_page):
    with opened(start_stack, tmp_path) as desk:
        root, page = desk.stack.url, sign_in(desk.stack, "ada", "admin")
        page.route(re.compile(r"[?&]version="), lambda route: route.fulfill(status=204))
        found = [fault for path in LISTS for fault in faults_at(page, root + path)]
        found += faults_at(new_page(), f"{root}/sign-in/")

        desk.stack.cli("webhook", "add", f"http://127.0.0.1:{free_port()}/{LONG}", "--allow-private")
        desk.rejected_notifications(2)
        refund, reported = desk.stray_refund(name=LONG, scope=LONG), desk.stray_refund()
        changed, unknown = desk.changed_booking(guest=LONG * 20), desk.stray(tools.send_pigeon)
        decided_on = reported.read()
        reported.decide("report", note=LONG)
        reported.wait_for_run("partial")
        for url in [
            *(root + path for path in LISTS[:5]),
            f"{root}/escalations/?cause=rejected&tool=notify",
            f"{root}/escalations/bulk/approve/",
            *(case.url for case in (refund, changed, unknown, reported)),
            f"{refund.url}corrective/",
            f"{refund.url}decide/skip/",
            f"{reported.url}decisions/{decided_on['revision']}/",
            f"{root}/runs/{refund.run_id}/",
            f"{root}/runs/{reported.run_id}/effects/{decided_on['effect']['id']}/",
            f"{root}/runs/{reported.run_id}/report/",
            f"{root}/webhooks/1/",
        ]:
            found += faults_at(page, url)

        page.goto(refund.url)
        refund.decide("reject")
        page.get_by_role("button", name="Approve and run").click()
        page.get_by_role("heading", name="What changed").wait_for()
        found += faults(page)
    assert found == []
