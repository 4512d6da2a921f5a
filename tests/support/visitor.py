"""Pages and the API over real HTTP, without a browser."""

import re

import requests


class Visitor(requests.Session):
    """A browser without scripts, or a program with a token. It follows no redirect."""

    def __init__(self, url, token=None):
        super().__init__()
        self.url, self.trust_env = url, False
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, path, **options):
        response = super().request(method, self.url + path, **options | {"allow_redirects": False, "timeout": 60})
        if found := re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', response.text):
            self.headers["X-CSRFToken"] = found[1]
        return response

    def sign_in(self, link):
        path = link.removeprefix(self.url)
        self.get(path)
        assert self.post(path).status_code == 302
        self.get("/account/")  # Signing in replaces the CSRF token.
        return self
