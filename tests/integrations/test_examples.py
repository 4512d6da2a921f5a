"""The integration examples, run as their docstrings say, against a real `quiesce up`."""

import base64
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from examples import restaurant as tools
from tests.support import ROOT, eventually, free_port
from tests.support.processes import environment

from . import docs


def output(stack, *command):
    return subprocess.check_output(command, cwd=ROOT, env=environment(stack.env), text=True, timeout=240)


@pytest.fixture(scope="module")
def restaurant(start_module_stack, tmp_path_factory):
    database = tmp_path_factory.mktemp("restaurant") / "restaurant.sqlite3"
    return start_module_stack("examples.restaurant", env={"RESTAURANT": database}, heartbeat=30)


@pytest.mark.parametrize("framework", ["langchain", "openai_agents", "pydantic_ai"])
def test_three_agents_leave_one_booking_and_one_message(restaurant, framework):
    lines = output(restaurant, sys.executable, "-m", f"examples.{framework}_race").splitlines()
    with closing(sqlite3.connect(restaurant.env["RESTAURANT"])) as database:
        [(table,)] = database.execute("SELECT number FROM bookings")
        assert list(database.execute("SELECT text FROM messages")) == [(f"Table {table} is yours",)]
    assert lines[0] == f"committed: I booked table {table}."
    run = restaurant.get(f"/api/v1/runs/{lines[-1].split('/')[-2]}", restaurant.agent_token).json()
    [cancelled] = [effect for effect in run["effects"] if effect["args"].get("table") == 9]
    assert cancelled["fate"] == "undone"


def test_the_race_on_the_protocol_page_gets_the_answers_that_it_shows(restaurant, monkeypatch):
    def ask(command):
        response = restaurant.post("/api/v1/commands", {"commands": [command]}, restaurant.agent_token)
        [answer] = response.json()["answers"]
        return answer["answer"] != "pending" and answer

    monkeypatch.setenv("RESTAURANT", str(restaurant.env["RESTAURANT"]))
    tools.open_for_the_day()
    [transcript] = docs.blocks("protocol.md", "text")
    for sent, shown in re.findall(r"^> (.*?)\n< ([^\n]*)", transcript, re.DOTALL | re.MULTILINE):
        command, expected = json.loads(sent), json.loads(shown.replace(", ...", ""))
        answer = eventually(lambda command=command: ask(command))
        assert {name: answer.get(name) for name in expected} == expected
        if answer["answer"] == "granted":
            tools.sql("INSERT INTO bookings VALUES (7, 'Ada', ?)", command["id"])
    assert (tools.sql("SELECT * FROM bookings"), tools.sql("SELECT text FROM messages")) == ([], [("We are full.",)])


def test_the_node_client_reports_only_what_it_knows_and_never_loses_an_outcome(restaurant):
    ending = json.loads(output(restaurant, "node", "tests/integrations/outcomes.mjs"))
    effects = restaurant.get(f"/api/v1/runs/{ending['run']}", restaurant.agent_token).json()["effects"]
    assert {effect["args"]["case"]: effect["outcome"] for effect in effects} == {
        "plain": "issued_ok",
        "huge": "issued_ok",
        "bigint": "issued_ok",
        "rejected": "issued_err",
        "timeout": "issued_unknown",
    }
    assert (ending["shared"], ending["calls"], ending["repeat"]) == ("fine", 5, "DuplicateEffect")


def test_the_node_script_races_two_branches_and_workers_call_its_endpoints(start_stack):
    env = {"TOOLS_PORT": free_port(), "TOOLS_SECRET": f"whsec_{base64.b64encode(os.urandom(32)).decode()}"}
    stack = start_stack("examples.node.tools", env=env, heartbeat=30)
    ending = json.loads(output(stack, "node", "examples/node/race.mjs"))
    [table] = ending["tables"]
    assert (ending["status"], ending["winner"]) == ("committed", f"table-{table}")
    assert ending["messages"] == [f"Table {table} is yours"]
    effects = stack.get(f"/api/v1/runs/{ending['run']}", stack.agent_token).json()["effects"]
    assert sorted(effect["fate"] for effect in effects if effect["tool"] == "reserve") == ["kept", "undone"]
