"""The many-machine topology as plain processes: PostgreSQL, Redis, two `serve` and two `work`."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import urllib3

from effects import Ledger, current_effect, effect
from effects.server.demo import client
from effects.server.demo.shop import Shop
from tests.support import Postgres, Process, Redis, eventually, free_port, quiesce

PUBLIC_URL = "https://quiesce.example.com"

# What the workers run. Each release signs its undos, so the shop's log tells which one did the work.
RELEASE = """
from effects import Absent, Present, effect
from effects.server.demo.client import call

@effect(key="sku:{{sku}}", version={version}, accepts={accepts}, redact=("buyer",), settle=1)
def hold(sku: str, buyer: str) -> dict: ...

@hold.check
def _(e):
    found = call("GET", f"/holds?reference={{e.id}}")
    return Present(found[0]) if found else Absent()

@hold.undo
def _(e):
    call("DELETE", f"/holds/{{e.observed['id']}}")
    call("POST", "/texts", {{"sku": e.args["sku"], "buyer": e.args["buyer"], "release": {version}}})
"""


def agents_tool(version):
    @effect(key="sku:{sku}", version=version, redact=("buyer",), settle=1)
    def hold(sku: str, buyer: str) -> dict:
        return client.call("POST", "/holds", {"sku": sku, "reference": current_effect().id})

    hold.check(lambda e: pytest.fail("Only workers check."))
    hold.undo(lambda e: pytest.fail("Only workers undo."))
    return hold


class Cluster:
    """Every process has a folder of its own, as if on its own machine."""

    def __init__(self, running, folders):
        self.running, self.folders = running, folders
        self.postgres, self.redis, self.shop = (running.enter_context(each) for each in (Postgres(), Redis(), Shop()))
        self.env = {
            "DATABASE_URL": self.postgres.new_database(),
            "REDIS_URL": self.redis.url,
            "QUIESCE_SECRET_KEY": secrets.token_hex(32),
            "QUIESCE_PUBLIC_URL": PUBLIC_URL,
            client.SHOP_URL: self.shop.url,
        }
        self.admin = folders.mktemp("admin")
        assert quiesce("migrate", cwd=self.admin, env=self.env).returncode == 0
        self.token = quiesce("token", "add", "a", "--role", "agent", cwd=self.admin, env=self.env).stdout.split()[-1]
        ports = [free_port(), free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        for web in [self.start(folders.mktemp("web"), "serve", "--port", port) for port in ports]:
            web.wait_for("Serving on")
        assert [status(f"{url}/healthz/web") for url in self.urls] == [200, 200]

    def start(self, folder, *arguments):
        return self.running.enter_context(Process(*arguments, log=folder / "log", cwd=folder, env=self.env))

    def work(self, version, accepts=()):
        folder = self.folders.mktemp("worker")
        (folder / "release.py").write_text(RELEASE.format(version=version, accepts=accepts))
        worker = self.start(folder, "work", "--tools", "release")
        worker.wait_for("Working on")
        return worker

    def undone_by(self, sku):
        return [record["release"] for record in self.shop.records("texts", sku=sku, buyer="Ada")]


def status(url):
    try:
        return urllib3.request("GET", url, retries=False).status
    except urllib3.exceptions.HTTPError:
        return None


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as running, pytest.MonkeyPatch.context() as patch:
        cluster = Cluster(running, tmp_path_factory)
        patch.setenv(client.SHOP_URL, cluster.shop.url)
        yield cluster


@pytest.fixture
def work(cluster):
    started = []

    def start(*arguments, **options):
        started.append(cluster.work(*arguments, **options))
        return started[-1]

    yield start
    for worker in started:
        worker.stop()


def open_run(cluster, running, name, version, web=0):
    """An open run with a hold in each of two branches. Returns what selects one of them."""
    hold = agents_tool(version)
    run = running.enter_context(Ledger(cluster.urls[web], cluster.token).run(name))
    for branch in ("loser", "winner"):
        with (last := run.branch(branch)):
            hold(f"{name}-{branch}", "Ada")

    def select():
        run.select(last)
        return run

    return select


def assert_reconciled(cluster, run, name):
    assert run.wait(timeout=90).status == "committed"
    assert cluster.shop.records("holds", sku=f"{name}-loser") == []
    assert len(cluster.shop.records("holds", sku=f"{name}-winner")) == 1
    assert len(cluster.undone_by(f"{name}-loser")) == 1


def test_health_waits_for_a_worker_although_the_web_processes_are_ready(cluster, work):
    eventually(lambda: [status(f"{url}/healthz") for url in cluster.urls] == [503, 503])
    work(1)
    eventually(lambda: [status(f"{url}/healthz") for url in cluster.urls] == [200, 200])


def test_pages_redirect_to_https_unless_the_proxy_ended_it(cluster):
    page = f"{cluster.urls[0]}/api/v1/openapi.json"
    plain = urllib3.request("GET", page, redirect=False)
    assert (plain.status, plain.headers["Location"]) == (301, f"{PUBLIC_URL}/api/v1/openapi.json")
    proxied = urllib3.request("GET", page, headers={"Host": "quiesce.example.com", "X-Forwarded-Proto": "https"})
    assert proxied.status == 200
    assert "max-age=31536000" in proxied.headers["Strict-Transport-Security"]


def test_runs_through_either_web_process_are_undone_once(cluster, work):
    work(1), work(1)

    def race(number):
        with ExitStack() as running:
            run = open_run(cluster, running, f"race-{number}", 1, web=number % 2)()
        assert_reconciled(cluster, run, f"race-{number}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, range(20)))
    assert not list(cluster.folders.getbasetemp().glob("w*/.quiesce")), "a machine kept state of its own"


def test_a_tools_version_rolls_over_with_runs_open(cluster, work):
    old = [work(1), work(1)]
    with ExitStack() as running:
        during, after = (open_run(cluster, running, name, 1) for name in ("during", "after"))
        assert old[0].stop() == 0
        work(2, accepts=(1,))
        assert_reconciled(cluster, during(), "during")
        assert_reconciled(cluster, open_run(cluster, running, "new", 2, web=1)(), "new")
        assert old[1].stop() == 0
        work(2, accepts=(1,))
        assert_reconciled(cluster, after(), "after")
    assert cluster.undone_by("new-loser") == cluster.undone_by("after-loser") == [2]


def test_work_for_a_version_that_no_worker_has_waits_for_one(cluster, work):
    work(2)
    with ExitStack() as running:
        stranded = open_run(cluster, running, "stranded", 1)()
        assert_reconciled(cluster, open_run(cluster, running, "current", 2)(), "current")
    assert len(cluster.shop.records("holds", sku="stranded-loser")) == 1
    work(1)
    eventually(lambda: cluster.undone_by("stranded-loser") == [1])
    assert_reconciled(cluster, stranded, "stranded")


def test_it_carries_on_after_postgresql_and_redis_restart(cluster, work):
    work(1)
    with ExitStack() as running:
        select = open_run(cluster, running, "restart", 1)
        cluster.postgres.restart()
        cluster.redis.restart()
        assert_reconciled(cluster, select(), "restart")
