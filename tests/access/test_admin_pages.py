"""The people and tokens pages."""

import re

import pytest
from django.contrib.auth import get_user
from django.test import Client

from effects.models import Token
from escalations.access import people, role_of
from escalations.models.access import Person


@pytest.fixture
def admin(signed_in):
    return signed_in("admin", "root")


def secret_on(page):
    return re.search(r'id="secret"[^>]*>([^<]+)', page.text)[1]


def path_for(name, action):
    return f"/people/{Person.objects.get(username=name).pk}/{action}/"


@pytest.mark.parametrize("name", ["ada", "d'arcy+ops@example.com", "Åsa"])
def test_an_added_person_gets_in_by_the_link_which_is_shown_once(admin, client, name):
    link = secret_on(admin.post("/people/", {"name": name, "role": "viewer"}))
    assert link not in admin.get("/people/").text
    client.post(link)
    assert (get_user(client).username, role_of(get_user(client))) == (name, "viewer")


@pytest.mark.parametrize(
    ("name", "said"), [("ROOT", "already someone"), ("<b>a b</b>", "one word"), ("a" * 151, "150"), ("a\0", "Null")]
)
def test_a_bad_name_is_refused_with_the_reason(admin, name, said):
    page = admin.post("/people/", {"name": name, "role": "viewer"})
    assert (page.status_code, Person.objects.count()) == (422, 1)
    assert said in page.text
    assert "<b>a" not in page.text


def test_a_new_role_holds_from_the_next_request(admin, signed_in):
    ada = signed_in("admin", "ada")
    assert ada.get("/people/").status_code == 200
    admin.post(path_for("ada", "role"), {"role": "viewer"})
    assert ada.get("/people/").status_code == 403


def test_a_role_that_does_not_exist_is_refused(admin):
    people.add("ada", "viewer")
    assert "A role is one of" in admin.post(path_for("ada", "role"), {"role": "owner"}, follow=True).text
    assert role_of(people.named("ada")) == "viewer"


def test_a_removed_person_stays_signed_out_even_when_the_name_is_added_again(admin, signed_in):
    ada, link = signed_in("operator", "ada"), secret_on(admin.post(path_for("ada", "link")))
    admin.post(path_for("ada", "remove"))
    assert admin.post("/people/", {"name": "ada", "role": "viewer"}).status_code == 200
    assert ada.get("/account/").url.startswith("/sign-in/")
    assert Client().post(link).status_code == 410


@pytest.mark.parametrize("action", ["role", "remove"])
def test_an_admin_cannot_lock_themselves_out(admin, action):
    assert "Ask another admin" in admin.post(path_for("root", action), {"role": "viewer"}, follow=True).text
    assert role_of(people.named("root")) == "admin"


def api_status(secret):
    return Client().get("/api/v1/escalations", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_a_token_is_shown_once_and_works_until_it_is_revoked(admin):
    page = admin.post("/tokens/", {"name": "grafana", "role": "viewer", "scope": "acme"})
    secret, token = secret_on(page), Token.objects.get()
    assert "no-store" in page["Cache-Control"]
    assert secret not in admin.get("/tokens/").text
    assert (token.role, token.scope, api_status(secret)) == ("viewer", "acme", 200)
    admin.post(f"/tokens/{token.pk}/revoke/")
    assert api_status(secret) == 401


def test_a_token_name_in_use_is_refused(admin):
    form = {"name": "bot", "role": "agent"}
    assert [admin.post("/tokens/", form).status_code for _ in range(2)] == [200, 422]
    assert Token.objects.get().scope is None


def test_revoking_from_an_old_page_spares_a_newer_token_of_that_name(admin):
    admin.post("/tokens/", form := {"name": "bot", "role": "viewer"})
    admin.post(revoke := f"/tokens/{Token.objects.get().pk}/revoke/")
    newer = secret_on(admin.post("/tokens/", form))
    admin.post(revoke)
    assert api_status(newer) == 200
