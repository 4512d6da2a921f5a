"""A request that goes astray is told what to do."""

import pytest
from django.db import OperationalError, connection
from django.test import Client

from escalations.access import sign_in_link


def test_an_unknown_host_name_is_told_which_setting_admits_it(client):
    answer = client.get("/sign-in/", headers={"Host": "ledger.internal"})
    assert (answer.status_code, "QUIESCE_ALLOWED_HOSTS" in answer.text) == (400, True)


def test_an_unknown_path_of_the_api_gets_the_apis_kind_of_error(client):
    answer = client.get("/api/v1/escalations/")
    assert (answer.status_code, answer.json()["error"]) == (404, "NotFound")


@pytest.mark.django_db
def test_an_unknown_page_leads_back_to_the_queue(client):
    answer = client.get("/escalation/")
    assert (answer.status_code, "Open the queue" in answer.text) == (404, True)


@pytest.mark.django_db
def test_the_page_for_a_failure_needs_no_database():
    def lost(*query):
        raise OperationalError("the connection is lost")

    client = Client(raise_request_exception=False)
    client.post(sign_in_link())
    with connection.execute_wrapper(lost):
        answer = client.get("/escalations/")
    assert (answer.status_code, "quiesce doctor" in answer.text) == (500, True)
