"""Single sign-on, against a real OpenID Connect provider on loopback."""

from urllib.parse import parse_qs, urlsplit

import pytest
import urllib3
from django.contrib.auth import get_user
from django.test import Client
from oidc_provider_mock import run_server_in_thread

from escalations.access import people, role_of
from tests.support import free_port

pytestmark = [pytest.mark.django_db, pytest.mark.filterwarnings("ignore:get_jwt_config")]  # The provider warns.

ADA = {"email": "Ada@example.com", "email_verified": True}


@pytest.fixture(scope="module")
def issuer():
    with run_server_in_thread(require_nonce=True) as server:
        yield f"http://localhost:{server.server_port}"


@pytest.fixture(autouse=True)
def configured(settings, issuer):
    settings.QUIESCE_OIDC_ISSUER = issuer
    settings.QUIESCE_OIDC_CLIENT_ID, settings.QUIESCE_OIDC_CLIENT_SECRET = "quiesce", "client-secret"


@pytest.fixture
def authorize(issuer):
    """Go to the provider as `subject`. Gives the address that it sends the browser back to."""

    def authorize(client, subject, claims, start="/sign-in/oidc/", **form):
        assert urllib3.request("PUT", f"{issuer}/users/{subject}", json=claims).status == 204
        fields = {"sub": subject, **form}
        return urllib3.request("POST", client.get(start).url, fields=fields, redirect=False).headers["Location"]

    return authorize


@pytest.fixture
def attempt(authorize):
    """Gives the name and role that a new browser ends up with, or else the page that refused it."""

    def attempt(subject, claims, **form):
        client = Client()
        response = client.get(authorize(client, subject, claims, **form))
        user = get_user(client)
        return (user.username, role_of(user)) if user.is_authenticated else client.get(response.url).text

    return attempt


def test_an_added_address_signs_in_and_returns_to_its_page(client, authorize):
    people.add("ada@example.com", "operator")
    assert "/sign-in/oidc/?next=/account/" in client.get("/sign-in/?next=/account/").text
    assert client.get(authorize(client, "1", ADA, "/sign-in/oidc/?next=/account/")).url == "/account/"
    assert "You have the operator role" in client.get("/account/").text


def test_it_never_returns_to_another_site(client, authorize):
    people.add("ada@example.com", "operator")
    assert client.get(authorize(client, "1", ADA, "/sign-in/oidc/?next=//elsewhere.example")).url == "/escalations/"


def test_the_request_carries_a_nonce_and_a_proof_key(client):
    query = parse_qs(urlsplit(client.get("/sign-in/oidc/").url).query)
    assert query["code_challenge_method"] == ["S256"]
    assert {"nonce", "state"} <= query.keys()


def test_having_an_account_at_the_provider_is_not_enough(attempt):
    assert "Ask an admin to add Ada@example.com" in attempt("1", ADA)
    assert not people.everyone().exists()


@pytest.mark.parametrize("unproven", [{"email_verified": False}, {"email_verified": "false"}, {}])
def test_an_unconfirmed_address_admits_nobody(attempt, unproven):
    people.add("ada@example.com", "admin")
    assert "did not confirm" in attempt("1", {"email": "ada@example.com", **unproven})


def test_a_person_is_their_subject_and_not_their_address(attempt):
    people.add("ada@example.com", "operator")
    assert attempt("1", ADA) == ("ada@example.com", "operator")
    assert attempt("1", {**ADA, "email": "lovelace@example.com"}) == ("ada@example.com", "operator")
    assert "has not been added" in attempt("2", ADA)


def test_single_sign_on_takes_the_place_of_a_password(client, authorize):
    ada = people.add("ada@example.com", "operator")
    ada.set_password("tram lantern quince")
    ada.save()
    client.get(authorize(client, "1", ADA))
    client.post("/account/", {"new_password1": "heron biscuit atlas", "new_password2": "heron biscuit atlas"})
    assert not get_user(client).has_usable_password()


def test_groups_admit_people_and_set_their_role_at_each_sign_in(attempt, settings):
    settings.QUIESCE_OIDC_GROUPS = {"staff": "viewer", "sre": "admin", "on-call": "operator"}
    assert attempt("1", {**ADA, "groups": ["staff", "on-call", "sre"]}) == ("Ada@example.com", "admin")
    assert attempt("1", {**ADA, "groups": "staff"}) == ("Ada@example.com", "viewer")
    assert "none of the groups" in attempt("1", {**ADA, "groups": "former-staff"})


def test_a_group_gives_neither_anothers_account_nor_a_removed_one(attempt, settings):
    settings.QUIESCE_OIDC_GROUPS = {"staff": "viewer"}
    people.first_admin()
    assert "already someone named admin" in attempt("2", {**ADA, "email": "admin", "groups": ["staff"]})
    attempt("1", claims := {**ADA, "groups": ["staff"]})
    people.remove(people.named("ada@example.com"))
    assert "was removed" in attempt("1", claims)


def test_an_answer_works_only_in_the_browser_that_asked_and_only_once(client, authorize):
    people.add("ada@example.com", "operator")
    answer, other = authorize(client, "1", ADA), Client()
    assert other.get(answer).url == "/sign-in/"
    assert not get_user(other).is_authenticated
    assert [client.get(answer).url for _ in range(2)] == ["/escalations/", "/sign-in/"]


def test_declining_at_the_provider_leads_back_to_sign_in(attempt, caplog):
    assert "did not complete" in attempt("1", ADA, action="deny")
    assert "access_denied" in caplog.text


def test_a_provider_that_is_down_leaves_the_other_ways_in(client, settings):
    settings.QUIESCE_OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    page = client.get("/sign-in/oidc/", follow=True).text
    assert "did not complete" in page
    assert 'type="password"' in page


def test_without_an_issuer_there_is_no_single_sign_on(client, settings):
    settings.QUIESCE_OIDC_ISSUER = ""
    assert "single sign-on" not in client.get("/sign-in/").text
    assert client.get("/sign-in/oidc/").status_code == 404


def test_an_applications_user_with_the_same_address_is_left_alone(attempt, settings, django_user_model):
    settings.QUIESCE_OIDC_GROUPS = {"on-call": "operator"}
    django_user_model.objects.create_superuser(ADA["email"], password="the application's")
    before = list(django_user_model.objects.values())
    assert attempt("1", {**ADA, "groups": ["on-call"]}) == (ADA["email"], "operator")
    assert list(django_user_model.objects.values()) == before
