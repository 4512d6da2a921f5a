"""Every URL, by every method, as everybody. A new route fails here until it has a line in `ALLOWED`."""

import re

import pytest

from tests.access.office import filled, routes
from tests.support import eventually

ADMINS = {"admin"}
OPERATORS = {"operator", *ADMINS}
PEOPLE = {"viewer", *OPERATORS}
AGENT_TOKEN, OPERATOR_TOKEN = {"agent token"}, {"operator token"}
READING_TOKENS = {"viewer token", *OPERATOR_TOKEN}
TOKENS = READING_TOKENS | AGENT_TOKEN
ANYONE = {"stranger", "removed admin", "revoked token", *PEOPLE, *TOKENS}

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
ALLOWED = {
    "/": dict.fromkeys(METHODS, ANYONE),
    "/healthz": {"GET": ANYONE},
    "/healthz/web": {"GET": ANYONE},
    "/metrics": {"GET": READING_TOKENS},
    "/api/v1/": {},
    "/api/v1/openapi.json": dict.fromkeys(METHODS, ANYONE),
    "/api/v1/commands": {"POST": AGENT_TOKEN},
    "/api/v1/runs/<run_id>": {"GET": TOKENS},
    "/api/v1/runs/<run_id>/report": {"GET": TOKENS},
    "/api/v1/escalations": {"GET": READING_TOKENS},
    "/api/v1/escalations/decisions": {"POST": OPERATOR_TOKEN},
    "/api/v1/escalations/<case_id>": {"GET": READING_TOKENS},
    "/api/v1/escalations/<case_id>/decisions": {"POST": OPERATOR_TOKEN},
    "/api/v1/escalations/<case_id>/notes": {"POST": OPERATOR_TOKEN},
    "/api/v1/escalations/<case_id>/claim": {"PUT": OPERATOR_TOKEN, "DELETE": OPERATOR_TOKEN},
    "/escalations/": {"GET": PEOPLE},
    "/escalations/bulk/<action>/": {"GET": OPERATORS, "POST": OPERATORS},
    "/escalations/<case_id>/": {"GET": PEOPLE},
    "/escalations/<case_id>/decide/": {"POST": OPERATORS},
    "/escalations/<case_id>/decide/<action>/": {"GET": OPERATORS},
    "/escalations/<case_id>/corrective/": {"GET": OPERATORS, "POST": OPERATORS},
    "/escalations/<case_id>/decisions/<revision>/": {"GET": PEOPLE},
    "/escalations/<case_id>/notes/": {"POST": OPERATORS},
    "/escalations/<case_id>/claim/": {"POST": OPERATORS},
    "/runs/": {"GET": PEOPLE},
    "/runs/<run_id>/": {"GET": PEOPLE},
    "/runs/<run_id>/abort/": {"POST": OPERATORS},
    "/runs/<run_id>/effects/<effect_id>/": {"GET": PEOPLE},
    "/runs/<run_id>/report/": {"GET": PEOPLE},
    "/runs/<run_id>/report.json": {"GET": PEOPLE},
    "/reports/": {"GET": PEOPLE},
    "/reports/schema.json": {"GET": ANYONE},
    "/overview/": {"GET": PEOPLE},
    "/overview/tools/": {"POST": OPERATORS},
    "/webhooks/": {"GET": ADMINS},
    "/webhooks/new/": {"GET": ADMINS, "POST": ADMINS},
    "/webhooks/<endpoint_id>/": {"GET": ADMINS},
    "/webhooks/<endpoint_id>/edit/": {"GET": ADMINS, "POST": ADMINS},
    "/webhooks/<endpoint_id>/actions/": {"POST": ADMINS},
    "/webhooks/<endpoint_id>/deliveries/<delivery_id>/": {"GET": ADMINS, "POST": ADMINS},
    "/sign-in/": dict.fromkeys(("GET", "POST", "PUT"), ANYONE),
    "/sign-in/link/<secret>": {"GET": ANYONE, "POST": ANYONE},
    "/sign-in/oidc/": {},  # Until a provider is configured.
    "/sign-in/oidc/return/": {},
    "/sign-out/": {"POST": ANYONE},
    "/account/": {"GET": PEOPLE, "POST": PEOPLE},
    "/people/": {"GET": ADMINS, "POST": ADMINS},
    "/people/<user_id>/link/": {"POST": ADMINS},
    "/people/<user_id>/role/": {"POST": ADMINS},
    "/people/<user_id>/remove/": {"POST": ADMINS},
    "/tokens/": {"GET": ADMINS, "POST": ADMINS},
    "/tokens/<token_id>/revoke/": {"POST": ADMINS},
}
PAGES = [route for route, methods in ALLOWED.items() if any(who <= PEOPLE for who in methods.values())]


def id_on(office, page, label):
    """The id in the form whose button has this label."""
    before = office.admin.get(page).text.partition(f'aria-label="{label}"')[0]
    return re.findall(rf'action="{page}(\d+)/', before)[-1]


@pytest.fixture(scope="module")
def things(office):
    """A value for each name in a route. They all exist, so that a 404 cannot pass for a refusal."""
    waiting, reported = office.stray_refund(), office.stray_refund()
    office.decide(waiting, "propose", corrective={"tool": "charge", "args": {"order": "1", "card": "4242"}})
    office.decide(reported, "report")
    office.wait_for_run(reported, "partial")
    office.link("viewer", name="bystander")
    office.token("viewer", name="spare")
    case_page = office.admin.get(f"/escalations/{waiting.case_id}/").text
    return {
        "run_id": reported.run_id,
        "effect_id": office.run(reported.run_id)["effects"][0]["id"],
        "case_id": waiting.case_id,
        "revision": re.search(r"/decisions/(\d+)/", case_page)[1],
        "action": "report",
        "endpoint_id": 1,
        "delivery_id": eventually(lambda: re.search(r"/deliveries/(\d+)/", office.admin.get("/webhooks/1/").text))[1],
        "secret": "never-issued",
        "user_id": id_on(office, "/people/", "Remove bystander"),
        "token_id": id_on(office, "/tokens/", "Revoke spare"),
    }


def arrive(office, who):
    if who in PEOPLE:
        return office.person(who)
    if who == "removed admin":
        visitor = office.visitor().sign_in(office.link("admin", name="leaver"))
        office.admin.post(f"/people/{id_on(office, '/people/', 'Remove leaver')}/remove/")
    elif who == "revoked token":
        visitor = office.visitor(office.token("operator", name="leaked"))
        office.admin.post(f"/tokens/{id_on(office, '/tokens/', 'Revoke leaked')}/revoke/")
    else:
        visitor = office.visitor(office.token(who.split()[0]) if who in TOKENS else None)
    visitor.get("/sign-in/")  # For a CSRF token, the lack of which would hide a missing check of the role.
    return visitor


def let_in(route, answer):
    assert answer.status_code < 500, f"{answer.request.method} {route}"
    sent_to_sign_in = answer.headers.get("Location", "").startswith("/sign-in/?next=")
    return answer.status_code not in (401, 403, 404, 405) and not sent_to_sign_in


def test_the_table_has_every_route():
    assert set(routes()) == set(ALLOWED)


@pytest.mark.parametrize("who", sorted(ANYONE))
def test_each_gets_in_exactly_where_the_table_says(office, things, who):
    visitor = arrive(office, who)
    in_order = sorted(routes(), key=lambda route: route == "/sign-out/")
    admitted = {
        (method, route)
        for route in in_order
        for method in METHODS
        if let_in(route, visitor.request(method, filled(route, **things)))
    }
    assert admitted == {(method, route) for route in ALLOWED for method, may in ALLOWED[route].items() if who in may}


def test_no_form_works_without_its_csrf_token(office, things):
    admin = office.person("admin")
    forms = [route for route, methods in ALLOWED.items() if "POST" in methods and not route.startswith("/api/")]
    answers = {route: admin.post(filled(route, **things), headers={"X-CSRFToken": None}) for route in forms}
    assert {route for route, answer in answers.items() if answer.status_code != 403} == set()


@pytest.mark.parametrize("route", [route for route in PAGES if "GET" in ALLOWED[route]])
def test_a_page_has_a_strict_policy_and_is_never_cached(office, things, route):
    page = office.admin.get(filled(route, **things))
    assert page.status_code in (200, 302)
    policy = page.headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "no-store" in page.headers["Cache-Control"]
