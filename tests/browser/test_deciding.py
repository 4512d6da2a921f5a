"""An operator's night, in Chromium, judged by what reaches the world."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.escalations import tools, world
from tests.escalations.desk import CARD, opened
from tests.support import eventually

POLL = re.compile(r"[?&]version=")


@pytest.fixture(scope="module")
def desk(start_module_stack, tmp_path_factory):
    with opened(start_module_stack, tmp_path_factory.mktemp("world")) as desk:
        yield desk


@pytest.fixture(scope="module")
def sessions():
    return {}


@pytest.fixture
def operator(desk, sessions, sign_in, new_page):
    """`operator(name)` gives their page. Each signs in once for the module."""

    def page_of(name, **options):
        if name not in sessions:
            sessions[name] = sign_in(desk.stack, name).context.storage_state()
        return new_page(storage_state=sessions[name], **options)

    return page_of


@pytest.fixture
def page(operator):
    return operator("ada")


@pytest.fixture
def receiver():
    """Its URL, and the headers and body of each request that it got."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()


def click(page, name, role="button"):
    page.get_by_role(role, name=re.compile(f"^{name}")).click()


def freeze(page):
    """No live update reaches the page, as when two clicks fall between two polls."""
    page.route(POLL, lambda route: route.fulfill(status=204))


def test_the_printed_link_signs_in_once(desk, new_page):
    first, second = new_page(), new_page()
    first.goto(desk.stack.sign_in_link)
    expect(first.get_by_role("heading", name="Queue")).to_be_visible()
    second.goto(desk.stack.sign_in_link)
    second.wait_for_load_state("networkidle")
    second.goto(f"{desk.stack.url}/escalations/")
    expect(second.get_by_label("Password")).to_be_visible()


def test_two_clicks_from_the_queue_approve_a_corrective(desk, page):
    case = desk.stray_refund(scope="two-clicks")
    page.goto(f"{desk.stack.url}/escalations/?scope=two-clicks")
    click(page, case.name, "link")
    expect(page.locator("h1")).to_contain_text("A lost branch called refund")
    expect(page.locator("#case-head")).to_contain_text("1 staged call of the winner")
    expect(page.locator("#recommended")).to_contain_text(f'charge(order="{case.name}", cents=12000')
    page.get_by_role("button", name="Approve and run").dblclick()
    expect(page.locator("#recommended")).to_contain_text("A corrective answered it")
    expect(page.locator("h1")).not_to_contain_text("cannot be undone")
    case.wait_for_run("corrected")
    assert [call["cents"] for call in world.calls("charge", order=case.name)] == [12000]


def test_an_edited_corrective_runs_as_edited_and_keeps_its_secret(desk, page):
    case = desk.stray_refund()
    page.goto(case.url)
    assert CARD not in page.content()
    page.get_by_role("link", name="Edit", exact=True).click()
    page.get_by_label("cents").fill("ten")
    click(page, "Approve and run")
    expect(page.get_by_text("This must be a whole number")).to_be_visible()
    assert CARD not in page.content()
    page.get_by_label("cents").fill("10500")
    page.get_by_label("Why").fill("They were owed the shipping")
    click(page, "Approve and run")
    case.wait_for_run("corrected")
    expected = {"order": case.name, "cents": 10500, "card": CARD, "memo": f"Back to {CARD}"}
    assert world.calls("charge", order=case.name) == [expected]
    click(page, "What they saw", "link")
    expect(page.locator("main")).to_contain_text(re.compile("owed the shipping.*cents=10500.*cents=12000", re.S))
    assert CARD not in page.content()


def test_a_written_corrective_gets_typed_arguments_and_waits_for_its_second_approver(desk, page, operator):
    case = desk.changed_booking()
    page.goto(case.url)
    click(page, "Write a corrective", "link")
    page.get_by_label("Answer it with").select_option("wire")
    for name, text in {"order": case.name, "amount": "12.50", "on": "2030-01-31"}.items():
        page.get_by_label(name, exact=True).fill(text)
    page.get_by_label("speed").select_option(label="fast")
    click(page, "Approve")
    expect(page.get_by_role("heading", name="Waiting for another approver")).to_be_visible()
    assert world.calls("wire", order=case.name) == []
    second = operator("grace")
    second.goto(f"{desk.stack.url}/escalations/?q={case.run_id}")
    expect(second.locator(".queue")).to_contain_text("Needs another approver")
    click(second, case.name, "link")
    click(second, "Approve and run")
    case.wait_for_run("corrected")
    [call] = world.calls("wire", order=case.name, speed="fast", memo=None)
    assert call["types"] == "(Decimal('12.50'), datetime.date(2030, 1, 31))"


def test_a_corrective_in_doubt_is_settled_in_a_case_of_its_own(desk, page):
    case = desk.stray_refund()
    case.decide("approve", corrective={"tool": "fax", "args": {"order": case.name}})
    page.goto(case.url)
    click(page, "Open that case", "link")
    expect(page.locator("h1")).to_contain_text("An approved corrective called fax")
    click(page, "It happened", "link")
    click(page, "It happened")
    case.wait_for_run("corrected")
    assert len(world.calls("fax", order=case.name)) == 1


def test_rejecting_runs_nothing_and_leaves_the_case_open(desk, page):
    case = desk.stray_refund()
    page.goto(case.url)
    click(page, "Reject the corrective", "link")
    click(page, "Reject the corrective")
    expect(page.locator("#history")).to_contain_text("ada rejected the corrective")
    expect(page.get_by_role("button", name="Report and fail the request")).to_be_visible()
    assert (case.read()["status"], world.calls("charge", order=case.name)) == ("open", [])


def test_a_report_is_received_and_its_signature_verifies(desk, page, receiver):
    url, received = receiver
    secret = desk.stack.cli("webhook", "add", url, "--allow-private").stdout.split()[-1]
    case = desk.changed_booking()
    page.goto(case.url)
    expect(page.locator(".differs").first).to_contain_text(re.compile('guest.*"Alan".*"Edsger"', re.S))
    expect(page.locator("#recommended")).to_contain_text(re.compile(f'Undo.*reserve\\(slot="{case.name}-late"', re.S))
    page.get_by_label("Why").fill("The desk has it")
    click(page, "Report and fail the request")
    headers, body = eventually(
        lambda: next((each for each in received if json.loads(each[1])["type"] == "run.partial_effects"), None)
    )
    report = Webhook(secret).verify(body, headers)["data"]
    assert (report["run_id"], report["winner_committed"]) == (case.run_id, False)
    assert [(left["decided_by"], left["note"]) for left in report["leftovers"]] == [("ada", "The desk has it")]
    assert world.booking(f"{case.name}-late") is None


def test_an_outage_is_one_row_and_a_bulk_retry_spares_the_unticked_and_the_changed(desk, page):
    unticked, changed, *rest = cases = desk.rejected_notifications(6, scope="outage")
    page.goto(f"{desk.stack.url}/escalations/?scope=outage")
    expect(page.locator(".queue li")).to_have_count(1)
    expect(page.locator(".queue li")).to_contain_text("6 cases of notify")
    click(page, "Retry all", "link")
    page.get_by_label(unticked.name).uncheck()
    changed.decide("skip")
    click(page, "Retry the ticked cases")
    expect(page.locator("h1")).to_have_text("4 decided, 1 left alone")
    for case in rest:
        case.wait_for_run("committed")
    assert [len(world.calls("notify", user=case.name)) for case in cases] == [0, 0, 1, 1, 1, 1]


def test_the_second_of_two_operators_is_shown_what_changed(desk, page, operator):
    case, other = desk.stray_refund(), operator("grace")
    freeze(page)
    page.goto(case.url)
    other.goto(f"{case.url}corrective/")
    other.get_by_label("cents").fill("1")
    click(other, "Save without approving")
    expect(other.locator("#history")).to_contain_text("grace proposed a corrective")
    page.get_by_label("Why").fill("Looks right")
    with page.expect_response("**/decide/") as answer:
        click(page, "Approve and run")
    assert answer.value.status == 409
    expect(page.locator(".differs")).to_have_text(re.compile(r"corrective.args.cents.*12000\s+1\s*$", re.S))
    expect(page.locator("main")).to_contain_text(re.compile("grace proposed.*Looks right", re.S))
    assert world.calls("charge", order=case.name) == []


def test_typing_survives_a_live_update_which_never_swaps_the_call_under_the_button(desk, page):
    case = desk.stray_refund()
    page.goto(case.url)
    page.get_by_text("Arguments as JSON").click()
    page.get_by_label("Note").fill("Ringing the customer")
    page.get_by_label("Why").press_sequentially("Half a tho")
    proposed = case.read()["corrective"]
    case.decide("propose", corrective=proposed | {"args": proposed["args"] | {"cents": 7}})
    expect(page.locator("#changed")).to_contain_text("This case has changed")
    expect(page.locator("#recommended")).to_contain_text("cents=12000")
    page.keyboard.type("ught")
    click(page, "Show what to do now", "link")
    expect(page.locator("#recommended")).to_contain_text("cents=7")
    expect(page.get_by_label("Why")).to_have_value("Half a thought")
    expect(page.get_by_label("Note")).to_have_value("Ringing the customer")
    expect(page.locator("details[open]")).to_have_count(1)
    click(page, "Approve and run")
    case.wait_for_run("corrected")
    assert [call["cents"] for call in world.calls("charge", order=case.name)] == [7]


def test_the_queue_is_live_and_keeps_a_half_typed_search(desk, page):
    page.goto(f"{desk.stack.url}/escalations/?scope=live")
    page.keyboard.press("/")
    page.keyboard.type("half a")
    case = desk.changed_booking(scope="live")
    expect(page.get_by_role("link", name=case.name)).to_be_visible()
    page.keyboard.type(" word")
    expect(page.get_by_role("searchbox")).to_have_value("half a word")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{desk.stack.url}/escalations/?q=half+a+word&scope=live")
    expect(page.get_by_text("No open case matches")).to_be_visible()


def test_a_session_that_expires_leads_to_sign_in_and_decides_nothing(desk, operator):
    case, watching, clicking = desk.stray_refund(), operator("ada"), operator("ada")
    freeze(clicking)
    for page in (watching, clicking):
        page.goto(case.url)
        page.context.clear_cookies(name=re.compile("session"))
    click(clicking, "Approve and run")
    for page in (watching, clicking):
        expect(page.get_by_label("Password")).to_be_visible()
        expect(page).to_have_url(re.compile(f"next=.*{case.id}/$"))
        expect(page.locator("#case-head")).to_have_count(0)
    assert case.read()["decisions"] == []


def test_a_case_can_be_claimed_annotated_and_settled_by_keyboard(desk, page):
    [case] = desk.rejected_notifications(scope="keys")
    page.goto(f"{desk.stack.url}/escalations/?scope=keys")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url(case.url)
    page.keyboard.press("c")
    expect(page.get_by_text("Claimed by you")).to_be_visible()
    page.keyboard.type("n<b>The inbox is back</b>")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#history")).to_contain_text("<b>The inbox is back</b>")
    expect(page.get_by_label("Note")).to_have_value("")
    page.keyboard.press("a")
    page.keyboard.press("Enter")
    case.wait_for_run("committed")
    assert len(world.calls("notify", user=case.name)) == 1


def test_a_leftover_can_stand_in_for_a_staged_call_without_javascript(desk, operator):
    def winner(name):
        tools.refund(name, 1500, CARD)
        tools.notify(name, "Refunded")

    case, page = desk.stray_refund(winner=winner), operator("ada", java_script_enabled=False)
    page.goto(case.url)
    click(page, "Keep it and skip a staged call", "link")
    click(page, "Keep it and skip a staged call")
    case.wait_for_run("partial")
    assert [call["cents"] for call in world.calls("refund", order=case.name)] == [12000]
    assert len(world.calls("notify", user=case.name)) == 1
