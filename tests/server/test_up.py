"""`quiesce up` as a process: what it prints, what it keeps, and how it lives and dies."""

import http.client
import json
import os
import re
import select
import signal
import stat
import subprocess
from contextlib import closing

import psutil
import pytest
import redis
import rq
import urllib3

from effects.server.demo import client, tools
from effects.server.demo.shop import Fault, Shop
from tests.support import eventually, free_port
from tests.support.processes import alive

TOOLS = tools.__name__


@pytest.fixture(scope="module")
def shop():
    with Shop() as shop, pytest.MonkeyPatch.context() as patch:
        patch.setenv(client.SHOP_URL, shop.url)
        yield shop


@pytest.fixture(scope="module")
def stack(shop, start_module_stack):
    return start_module_stack(TOOLS)


def health(stack, path="/healthz"):
    try:
        return stack.get(path, token="").status
    except urllib3.exceptions.HTTPError:
        return None


def notify(ledger, user):
    """A run that only a worker can finish."""
    with ledger.run("notify") as run:
        with (branch := run.branch("only")):
            tools.send_notification(user, "hello")
        run.select(branch)
    return run


def assert_works(stack, shop, user):
    eventually(lambda: health(stack) == 200)
    assert notify(stack.ledger(), user).wait(timeout=60).status == "committed"
    assert len(shop.records("messages", user=user)) == 1


def test_health_names_every_part(stack):
    assert stack.get("/healthz", token="").json() == {"database": "ready", "redis": "ready", "worker": "ready"}


def test_only_the_web_process_listens_and_only_on_loopback(stack):
    sockets = [each for process in stack.descendants() for each in process.net_connections("tcp")]
    assert {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN} == {("127.0.0.1", stack.port)}


def test_a_connection_outlasts_a_request_that_is_refused_before_its_body_has_come(stack):
    with closing(http.client.HTTPConnection("127.0.0.1", stack.port, timeout=60)) as connection:
        connection.request("POST", "/api/v1/escalations/decisions", headers={"Content-Length": "2"})
        select.select([connection.sock], [], [], 0.5)  # Time for an answer that does not wait for the body.
        connection.send(b"{}")
        assert json.load(connection.getresponse())["error"] == "Unauthorized"
        connection.request("GET", "/healthz/web")
        assert connection.getresponse().status == 200


def test_everything_in_the_data_folder_is_private(stack):
    paths = [stack.data, *stack.data.iterdir(), stack.data / "redis" / "redis.sock"]
    assert stack.data / "secret-key" in paths
    assert [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_git_ignores_the_data_folder(stack):
    subprocess.run(["git", "init", "--quiet"], cwd=stack.data.parent, check=True)
    assert stack.data.name.encode() not in subprocess.check_output(["git", "status", "--short"], cwd=stack.data.parent)


def test_a_token_from_the_environment_is_neither_printed_nor_stored(stack):
    assert stack.agent_token not in stack.logs()
    assert not any(stack.agent_token.encode() in path.read_bytes() for path in stack.data.iterdir() if path.is_file())


def test_a_second_up_on_the_same_folder_is_refused(stack):
    done = stack.cli("up", "--tools", TOOLS, "--port", free_port(), check=False)
    assert done.returncode == 1
    assert f"already running on {stack.data} (process {stack.popen.pid})" in done.stderr
    assert health(stack) == 200


def test_a_token_works_until_it_is_revoked(stack):
    path = f"/api/v1/runs/{notify(stack.ledger(), 'viewer').id}"
    token = stack.cli("token", "add", "grafana", "--role", "viewer").stdout.split()[-1]
    assert stack.get(path, token).status == 200
    stack.cli("token", "revoke", "grafana")
    eventually(lambda: stack.get(path, token).status == 401)
    assert re.search(r"grafana +viewer +all +\d{4}-\S+ \S+ +\d{4}-", stack.cli("token", "list").stdout)


@pytest.mark.parametrize("part", ["web", "worker", "webhooks", "redis"])
def test_a_part_that_is_killed_is_started_again(stack, shop, part):
    before = set(stack.pids(part))
    stack.signal(part)
    eventually(lambda: set(stack.pids(part)) - before)
    assert_works(stack, shop, f"after-{part}")


def test_health_fails_without_redis_while_the_web_process_stays_in_rotation(stack):
    eventually(lambda: health(stack) == 200)
    stack.signal("redis", signal.SIGSTOP)
    try:
        assert stack.get("/healthz", token="").json()["redis"] == "down"
        assert (health(stack), health(stack, "/healthz/web")) == (503, 200)
    finally:
        stack.signal("redis", signal.SIGCONT)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_it_starts_again_after_kill_9(stack, shop, kill):
    parts, old_redis = stack.descendants(), (stack.data / "redis").resolve()
    kill(stack.popen.pid, signal.SIGKILL)
    stack.popen.wait()
    stack.start()
    assert not any(map(alive, parts))
    assert not old_redis.exists()
    assert_works(stack, shop, f"after-{kill.__name__}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_lets_a_call_in_flight_finish_and_leaves_nothing_running(shop, start_stack, number):
    stack = start_stack(TOOLS)
    slow = shop.suffer(Fault("POST", "messages", lands="last", delay=60))
    run = notify(stack.ledger(), f"draining-{number}")
    assert slow.reached.wait(60)
    parts = stack.descendants()
    os.killpg(stack.popen.pid, number)  # A terminal signals the whole group.
    eventually(lambda: not stack.pids("web"))
    assert stack.pids("worker")
    slow.release.set()
    assert stack.popen.wait(60) == 0
    assert not any(map(alive, parts))
    assert "Traceback" not in stack.logs()
    stack.start()
    assert run.wait(timeout=60).status == "committed"
    assert len(shop.records("messages", user=f"draining-{number}")) == 1


def test_the_token_that_it_makes_is_printed_private_and_stable(shop, start_stack):
    stack = start_stack(TOOLS, env={"QUIESCE_TOKEN": ""})
    stack.restart()
    first, second = re.findall(r"export QUIESCE_TOKEN=(\S+)", stack.logs())
    assert first == second
    assert stat.S_IMODE((stack.data / "agent-token").stat().st_mode) == 0o600
    stack.agent_token = first
    assert_works(stack, shop, "own-token")


def test_without_redis_it_says_that_jobs_run_on_threads(shop, start_stack):
    stack = start_stack(TOOLS, redis=False)
    assert "Jobs run on threads" in stack.logs()
    assert_works(stack, shop, "threads")


def test_redis_url_is_used_in_place_of_a_private_redis(shop, start_stack, redis_url):
    stack = start_stack(TOOLS, env={"REDIS_URL": redis_url})
    assert_works(stack, shop, "own-redis")
    assert not stack.pids("redis")
    eventually(lambda: redis.Redis.from_url(redis_url).scard("rq:workers:quiesce") == 1)


def test_an_applications_rq_jobs_in_the_same_redis_are_left_for_its_own_workers(shop, start_stack, redis_url):
    connection = redis.Redis.from_url(redis_url)
    queues = [rq.Queue(name, connection=connection) for name in ("default", "steps", "webhooks")]
    jobs = [queue.enqueue("shop.jobs.notify") for queue in queues]
    assert_works(start_stack(TOOLS, env={"REDIS_URL": redis_url}), shop, "shared-redis")
    eventually(lambda: rq.Worker.count(connection) == 2)
    assert [queue.job_ids for queue in queues] == [[job.id] for job in jobs]


def test_the_web_process_never_imports_the_tools(start_stack, tmp_path):
    (tmp_path / "telltale.py").write_text(
        f"import os\nfrom {TOOLS} import *\nopen('imported-by', 'a').write(f'{{os.getpid()}} ')\n"
    )
    stack = start_stack("telltale", cwd=tmp_path)
    importers = set(map(int, (tmp_path / "imported-by").read_text().split()))
    assert importers == {stack.popen.pid, *stack.pids("worker")}
