"""The example tools through a real stack, against Radicale, moto and aiosmtpd, with a proxy that loses answers."""

import importlib
import itertools
import json
import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta, timezone
from types import SimpleNamespace

import boto3
import pytest
import urllib3

from effects import NotApplied, Staged
from examples import local_services
from tests.support import ROOT, eventually, quiesce
from tests.support.proxy import Proxy

TOOLS = "tests.examples.service_tools"
NINE = datetime(2030, 1, 7, 9, tzinfo=UTC)
PUT, DELETE, GET = rb"^PUT ", rb"^DELETE ", rb"^GET "
END_OF_MAIL = rb"\r\n\.\r\n$"
numbers = itertools.count()


class Calendar:
    """Radicale as a person's calendar app reaches it: not through the proxy."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}{local_services.CALENDAR}"

    def request(self, method, room, body=None):
        login = urllib3.make_headers(basic_auth=f"agent:{local_services.PASSWORD}")
        return urllib3.request(method, f"{self.url}{room}-20300107T09.ics", body=body, headers=login)

    def guest(self, room):
        found = re.search(r"SUMMARY:(.*)\r", self.request("GET", room).data.decode())
        return found and found[1]

    def edit(self, room, old, new):
        assert self.request("PUT", room, self.request("GET", room).data.replace(old, new)).status < 300


class Bucket:
    def __init__(self, port):
        self.s3 = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}")

    def names(self):
        return [found["Key"] for found in self.s3.list_objects_v2(Bucket=local_services.BUCKET).get("Contents", [])]

    def read(self, name):
        if name not in self.names():
            return None
        return self.s3.get_object(Bucket=local_services.BUCKET, Key=name)["Body"].read()

    def write(self, name, body):
        self.s3.put_object(Bucket=local_services.BUCKET, Key=name, Body=body)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    inbox = []
    with ExitStack() as running, pytest.MonkeyPatch.context() as patch:
        servers = (
            local_services.calendar_server(),
            local_services.s3_server(),
            local_services.mail_server(inbox.append),
        )
        ports = [running.enter_context(server) for server in servers]
        proxies = [running.enter_context(Proxy(port)) for port in ports]
        nowhere = str(tmp_path_factory.mktemp("aws") / "none")
        env = local_services.settings(*(proxy.port for proxy in proxies))
        env |= {
            "CALDAV_SETTLE": "2",
            "S3_SETTLE": "2",
            "AWS_CONFIG_FILE": nowhere,
            "AWS_SHARED_CREDENTIALS_FILE": nowhere,
        }
        for name, value in env.items():
            patch.setenv(name, value)
        yield SimpleNamespace(calendar=Calendar(ports[0]), bucket=Bucket(ports[1]), inbox=inbox, proxies=proxies)


@pytest.fixture(scope="module")
def stack(services, start_module_stack):
    return start_module_stack(TOOLS, heartbeat=30)


@pytest.fixture
def world(services):
    for proxy in services.proxies:
        proxy.reset()
    services.inbox.clear()
    to_calendar, to_s3, to_mail = services.proxies
    return SimpleNamespace(**vars(services), to_calendar=to_calendar, to_s3=to_s3, to_mail=to_mail)


@pytest.fixture
def tools(services):
    return importlib.import_module(TOOLS)


@pytest.fixture
def name():
    return f"thing-{next(numbers)}"


@pytest.fixture
def run(stack, name):
    with stack.ledger().run(name) as run:
        yield run


def aborted(run):
    run.abort()
    return run.wait(timeout=90).status


def won(run, branch):
    run.select(branch)
    return run.wait(timeout=90).status


def causes(stack, run):
    return [case["cause"] for case in stack.get(f"/api/v1/runs/{run.id}").json()["escalations"]]


# Radicale


def test_the_winner_gets_the_room_that_a_loser_booked_first(world, tools, run, name):
    with run.branch("a"):
        tools.book_room(name, NINE, "Ada")
    with run.branch("b"):
        same_hour = NINE.astimezone(timezone(timedelta(hours=2)))
        assert isinstance(tools.book_room(name, same_hour, "Grace"), Staged)
    assert world.calendar.guest(name) == "Ada"
    assert won(run, "b") == "committed"
    assert world.calendar.guest(name) == "Grace"


def test_a_booking_whose_answer_was_lost_is_found_and_undone(world, tools, run, name):
    world.to_calendar.drop_answer(PUT)
    with run.branch("a"), pytest.raises(urllib3.exceptions.ProtocolError):
        tools.book_room(name, NINE, "Ada")
    assert world.calendar.guest(name) == "Ada"
    assert aborted(run) == "aborted"
    assert world.calendar.guest(name) is None


def test_a_booking_that_never_arrived_is_not_undone(world, tools, run, name):
    world.to_calendar.drop_request(PUT)
    with run.branch("a"), pytest.raises(urllib3.exceptions.ProtocolError):
        tools.book_room(name, NINE, "Ada")
    assert aborted(run) == "aborted"
    assert world.to_calendar.count(DELETE) == 0


def test_asking_again_after_a_lost_answer_books_once(world, tools, run, name):
    world.to_calendar.drop_answer(PUT)
    with run.branch("a"):
        with pytest.raises(urllib3.exceptions.ProtocolError):
            tools.book_room(name, NINE, "Ada")
        assert tools.book_room(name, NINE, "Ada").guest == "Ada"
    assert won(run, "a") == "committed"
    assert (world.calendar.guest(name), world.to_calendar.count(PUT)) == ("Ada", 1)


def test_an_undo_whose_answer_was_lost_is_not_sent_again(world, tools, run, name):
    lost = world.to_calendar.drop_answer(DELETE)
    with run.branch("a"):
        tools.book_room(name, NINE, "Ada")
    assert aborted(run) == "aborted"
    assert (world.calendar.guest(name), lost.hits, world.to_calendar.count(DELETE)) == (None, 1, 1)


def test_if_match_saves_a_booking_edited_between_check_and_undo(world, tools, run, name, stack):
    world.to_calendar.before(DELETE, lambda: world.calendar.edit(name, b"SUMMARY:Ada", b"SUMMARY:Grace"))
    with run.branch("a"):
        tools.book_room(name, NINE, "Ada")
    assert aborted(run) == "escalated"
    assert (world.calendar.guest(name), causes(stack, run)) == ("Grace", ["refused"])


@pytest.mark.parametrize("answered", [True, False])
def test_a_booking_that_a_person_has_edited_is_left_alone(world, tools, run, name, stack, answered):
    def edit():
        world.calendar.edit(name, b"END:VEVENT", b"DESCRIPTION:Bring chairs\r\nEND:VEVENT")

    if answered:
        with run.branch("a"):
            tools.book_room(name, NINE, "Ada")
        edit()
    else:
        world.to_calendar.drop_answer(PUT)
        edited = world.to_calendar.before(GET, edit)
        with run.branch("a"), pytest.raises(urllib3.exceptions.ProtocolError):
            tools.book_room(name, NINE, "Ada")
        eventually(lambda: edited.hits)
    assert aborted(run) == "escalated"
    assert (world.calendar.guest(name), causes(stack, run)) == ("Ada", ["changed"])


def test_a_room_that_someone_else_has_is_refused_and_kept(world, tools, run, name, stack):
    with stack.ledger().run("earlier") as earlier:
        with earlier.branch("a"):
            tools.book_room(name, NINE, "Grace")
        assert won(earlier, "a") == "committed"
    with run.branch("a"), pytest.raises(NotApplied, match="already booked"):
        tools.book_room(name, NINE, "Ada")
    assert aborted(run) == "aborted"
    assert world.calendar.guest(name) == "Grace"


def test_a_guests_name_stays_text(world, tools, run, name):
    guest = "Zoë; Ada,\nEND:VEVENT"
    with run.branch("a"):
        tools.book_room(name, NINE, guest)
        assert tools.look_at_room(name, NINE).guest == guest
    assert aborted(run) == "aborted"
    assert world.calendar.guest(name) is None


# S3

ORIGINAL = b'{ "content": {"seats": 1} }\n'


def test_updates_are_restored_from_their_snapshots_newest_first(world, tools, run, name):
    world.bucket.write(name, ORIGINAL)
    with run.branch("a"):
        tools.write_document(name, {"seats": 2})
        tools.write_document(name, {"seats": 3})
        assert tools.read_document(name) == {"seats": 3}
    assert aborted(run) == "aborted"
    assert world.bucket.read(name) == ORIGINAL


@pytest.mark.parametrize("before", [None, ORIGINAL], ids=["create", "update"])
def test_a_write_whose_answer_was_lost_is_found_and_undone(world, tools, run, name, before):
    if before:
        world.bucket.write(name, before)
    world.to_s3.drop_answer(PUT)
    with run.branch("a"), pytest.raises(Exception, match="Connection was closed"):
        tools.write_document(name, {"seats": 2})
    assert json.loads(world.bucket.read(name))["content"] == {"seats": 2}
    assert aborted(run) == "aborted"
    assert world.bucket.read(name) == before


def test_a_staged_write_whose_answer_was_lost_lands_once(world, tools, run, name):
    with run.branch("a"):
        tools.write_document(name, "loser")
    with run.branch("b"):
        tools.write_document(name, "winner")
    lost = world.to_s3.drop_answer(PUT)
    assert won(run, "b") == "committed"
    assert json.loads(world.bucket.read(name))["content"] == "winner"
    assert (lost.hits, world.to_s3.count(PUT)) == (1, 2)


def test_a_write_does_not_replace_a_version_that_came_after_its_snapshot(world, tools, run, name):
    world.bucket.write(name, ORIGINAL)
    world.to_s3.before(PUT, lambda: world.bucket.write(name, b"theirs"))
    with run.branch("a"), pytest.raises(NotApplied):
        tools.write_document(name, {"seats": 2})
    assert aborted(run) == "aborted"
    assert world.bucket.read(name) == b"theirs"


@pytest.mark.parametrize(("before", "undo"), [(None, DELETE), (ORIGINAL, PUT)], ids=["create", "update"])
def test_if_match_saves_an_object_written_between_check_and_undo(world, tools, run, name, stack, before, undo):
    if before:
        world.bucket.write(name, before)
    with run.branch("a"):
        tools.write_document(name, {"seats": 2})
    world.to_s3.before(undo, lambda: world.bucket.write(name, b"theirs"))
    assert aborted(run) == "escalated"
    assert (world.bucket.read(name), causes(stack, run)) == (b"theirs", ["refused"])


# Mail


def test_only_the_winners_mail_is_sent(world, tools, run, name):
    for branch in "abc":
        with run.branch(branch):
            tools.send_mail(f"{name}@example.com", f"Plan {branch} ✓", "Grüße\n.\n")
    assert world.inbox == []
    assert won(run, "b") == "committed"
    [mail] = world.inbox
    assert (mail["Subject"], mail.get_content().splitlines()) == ("Plan b ✓", ["Grüße", "."])


def test_a_mail_whose_answer_was_lost_goes_to_a_person_and_is_not_sent_again(world, tools, run, name, stack):
    world.to_mail.drop_answer(END_OF_MAIL)
    with run.branch("a"):
        staged = tools.send_mail(f"{name}@example.com", "Booked", "See you at nine.")
    assert won(run, "a") == "escalated"
    assert causes(stack, run) == ["unknown"]
    assert [mail["Message-ID"].strip() for mail in world.inbox] == [f"<{staged.effect_id}@example.com>"]


def test_a_lost_goodbye_does_not_put_a_mail_in_doubt(world, tools, run, name):
    lost = world.to_mail.drop_answer(rb"(?i)^QUIT")
    with run.branch("a"):
        tools.send_mail(f"{name}@example.com", "Booked", "See you at nine.")
    assert won(run, "a") == "committed"
    assert (len(world.inbox), lost.hits) == (1, 1)


def test_a_mail_that_the_server_refuses_aborts_the_run(world, tools, run):
    with run.branch("a"):
        tools.send_mail("nobody@example.invalid", "Booked", "See you at nine.")
    assert won(run, "a") == "aborted"
    assert world.inbox == []


@pytest.mark.parametrize(
    ("to", "subject"),
    [("ada", "Hi"), ("", "Hi"), ("a@example.com, b@example.com", "Hi"), ("a@example.com", "Hi\nBcc: b@example.com")],
)
def test_the_agent_hears_of_a_bad_mail_when_it_is_staged(world, tools, run, to, subject):
    with run.branch("a"), pytest.raises(NotApplied):
        tools.send_mail(to, subject, "text")
    assert won(run, "a") == "committed"
    assert world.inbox == []


# quiesce verify


@pytest.mark.parametrize(("module", "passed"), [("calendar_tools", 7), ("s3_tools", 14), ("mail_tools", 0)])
def test_the_tools_pass_verify_which_leaves_the_services_clean(world, module, passed):
    objects = world.bucket.names()
    done = quiesce("verify", module, "--yes", cwd=ROOT / "examples")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"\n{passed} ok, 0 failed" in done.stdout
    assert (world.calendar.guest("verify"), world.bucket.names(), world.inbox) == (None, objects, [])
