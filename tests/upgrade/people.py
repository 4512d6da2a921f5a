"""What a person does to a ledger of either version, through its pages and its API."""

from tests.support import eventually
from tests.support.visitor import Visitor

PASSWORD = "tram lantern quince"


def add_with_password(installation, name, role):
    link = installation.cli("person", "add", name, "--role", role).stdout.split()[-1]
    browser = Visitor(installation.url).sign_in(link)
    assert browser.post("/account/", data={"new_password1": PASSWORD, "new_password2": PASSWORD}).status_code == 302
    return browser


def sign_in(installation, name, password=PASSWORD):
    """Their browser, or None if they are refused."""
    browser = Visitor(installation.url)
    browser.get("/sign-in/")
    answer = browser.post("/sign-in/", data={"username": name, "password": password})
    assert answer.status_code in (200, 302)
    return browser if browser.get("/account/").status_code == 200 else None


def roles(installation):
    return dict(line.split()[:2] for line in installation.cli("person", "list").stdout.splitlines()[1:])


def control_tools(browser, change, *tools):
    for tool in tools:
        assert browser.post("/overview/tools/", data={"tool": tool, "change": change}).status_code == 302


class Runs:
    """Runs by the name of their order."""

    def __init__(self, url, token, ids):
        self.api, self.ids = Visitor(f"{url}/api/v1", token), ids

    def status(self, order):
        return self.api.get(f"/runs/{self.ids[order]}").json()["status"]

    def wait(self, order, status):
        def reached():
            assert self.status(order) == status, order
            return True

        eventually(reached)

    def cases(self, order, **filters):
        return self.api.get("/escalations", params={"q": self.ids[order], **filters}).json()["escalations"]

    def case(self, order, **filters):
        listed = eventually(lambda: self.cases(order, **filters))[0]
        return self.api.get(f"/escalations/{listed['id']}").json()

    def decide(self, order, action, **filters):
        """It is refused while an attempt may still land, or if the case has just changed."""

        def accepted():
            case = self.case(order, **filters)
            decision = {"action": action, "revision": case["revision"]}
            answer = self.api.post(f"/escalations/{case['id']}/decisions", json=decision)
            assert answer.status_code == 200, answer.text
            return True

        eventually(accepted)
