"""One-time links, passwords and sessions."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from axes.models import AccessAttempt
from django.contrib.auth import get_user
from django.core import serializers
from django.db import connection
from django.db.models import F
from django.test import Client

from escalations.access import people, role_of, sign_in_link
from escalations.models.access import Person

pytestmark = pytest.mark.django_db

PASSWORD = "tram lantern quince"


@pytest.fixture
def ada():
    user = people.add("ada", "operator")
    user.set_password(PASSWORD)
    user.save()
    return user


def who(client):
    return get_user(client).get_username()


def sign_in(client, name="ada", password=PASSWORD, **more):
    return client.post("/sign-in/", {"username": name, "password": password, **more})


def set_password(client, new, **more):
    return client.post("/account/", {"new_password1": new, "new_password2": new, **more})


def test_the_first_link_makes_an_admin_with_no_password_and_opens_the_queue(client):
    assert not Person.objects.exists()
    assert client.post(sign_in_link()).url == "/escalations/"
    admin = get_user(client)
    assert (admin.username, role_of(admin), admin.has_usable_password()) == ("admin", "admin", False)


def test_a_preview_neither_spends_a_link_nor_is_signed_in(client, ada):
    link, preview = sign_in_link(ada), Client()
    assert [fetch(link, follow=True).status_code for fetch in (preview.head, preview.get, preview.get)] == [200] * 3
    assert who(preview) == ""
    client.post(link)
    assert who(client) == "ada"


def test_a_link_that_a_mail_scanner_can_reach_waits_for_a_click(client, settings):
    assert "link.js" in client.get(sign_in_link()).text
    settings.QUIESCE_ON_LOOPBACK = False
    assert "link.js" not in client.get(sign_in_link()).text


@pytest.mark.django_db(transaction=True)
def test_of_eight_who_use_one_link_together_one_gets_in():
    link, together = sign_in_link(), Barrier(8)

    def use(client):
        together.wait()
        try:
            return client.post(link).status_code, who(client)
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(use, [Client() for _ in range(8)])) == [(302, "admin")] + [(410, "")] * 7


@pytest.mark.parametrize(
    "since",
    [
        sign_in_link,
        people.remove,
        lambda _: Person.objects.update(link_expires_at=F("link_expires_at") - timedelta(hours=24)),
    ],
    ids=["replaced", "its owner removed", "a day old"],
)
def test_a_link_stops_working(client, ada, since):
    link = sign_in_link(ada)
    since(ada)
    assert (client.get(link).status_code, client.post(link).status_code, who(client)) == (410, 410, "")


def test_a_link_is_not_stored():
    secret = sign_in_link().rpartition("/")[2]
    assert secret not in serializers.serialize("json", Person.objects.all())


def test_another_site_cannot_post_a_link_or_a_password(ada):
    client = Client(enforce_csrf_checks=True)
    assert (client.post(sign_in_link(ada)).status_code, sign_in(client).status_code, who(client)) == (403, 403, "")


def test_a_password_leads_back_to_the_page_that_was_asked_for(client, ada):
    assert client.get("/account/?x=1").url == "/sign-in/?next=/account/%3Fx%3D1"
    assert sign_in(client, next="/account/?x=1").url == "/account/?x=1"


def test_signing_in_never_leads_to_another_site(client, ada):
    assert sign_in(client, next="//elsewhere.example/").url == "/escalations/"


def test_an_expired_session_sends_htmx_to_sign_in_and_then_to_the_whole_page(client):
    headers = {"HX-Request": "true", "HX-Current-URL": "http://testserver/escalations/?tool=refund"}
    response = client.get("/account/", headers=headers)
    assert response["HX-Redirect"] == "/sign-in/?next=/escalations/%3Ftool%3Drefund"


def test_five_wrong_passwords_lock_that_name_for_a_while_and_nobody_else(client, ada):
    assert [sign_in(client, password="guess").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    locked = sign_in(client)
    assert (locked.status_code, who(client)) == (429, "")
    assert "Too many attempts" in locked.text
    assert sign_in(client, "grace").status_code == 200
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=15))
    sign_in(client)
    assert who(client) == "ada"


def test_a_wrong_password_is_not_stored(client, ada):
    sign_in(client, password=PASSWORD + "!")
    assert AccessAttempt.objects.count() == 1
    assert PASSWORD not in serializers.serialize("json", AccessAttempt.objects.all())


def test_a_link_lets_someone_in_who_is_locked_out(client, ada):
    for _ in range(5):
        sign_in(client, password="guess")
    client.post(sign_in_link(ada))
    assert who(client) == "ada"


def test_a_link_replaces_a_forgotten_password_and_ends_other_sessions(client, ada):
    sign_in(elsewhere := Client())
    client.post(sign_in_link(ada))
    assert set_password(client, "heron biscuit atlas").status_code == 302
    assert (who(client), who(elsewhere)) == ("ada", "")
    sign_in(elsewhere, password="heron biscuit atlas")
    assert who(elsewhere) == "ada"


def test_some_time_after_a_link_a_change_needs_the_old_password(client, ada, monkeypatch):
    client.post(sign_in_link(ada))
    later = time.time() + 16 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert set_password(client, "heron biscuit atlas").status_code == 422
    assert set_password(client, "heron biscuit atlas", old_password=PASSWORD).status_code == 302


@pytest.mark.parametrize("weak", ["short one", "password1234", "314159265358979"])
def test_a_weak_password_is_refused(client, weak):
    client.post(sign_in_link())
    assert set_password(client, weak).status_code == 422
    assert not get_user(client).has_usable_password()


def test_signing_out_takes_a_post(client, ada):
    sign_in(client)
    assert (client.get("/sign-out/").status_code, who(client)) == (405, "ada")
    assert (client.post("/sign-out/").url, who(client)) == ("/sign-in/", "")
