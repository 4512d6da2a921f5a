"""The settings and the command line's frame."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from effects.server.cli import main
from effects.server.data import kept_secret
from tests.support import DATABASE, ROOT, quiesce


def test_djangos_deployment_checks_pass_behind_https(tmp_path):
    env = {"QUIESCE_PUBLIC_URL": "https://quiesce.example.com", "QUIESCE_SECRET_KEY": secrets.token_hex(32)}
    done = quiesce("check", "--deploy", "--fail-level=WARNING", cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr


def test_a_list_may_have_spaces_and_a_comma_at_its_end(tmp_path):
    env = {"QUIESCE_SECRET_KEY_FALLBACKS": "old, older, ", "QUIESCE_ALLOWED_HOSTS": "a.test, b.test, "}
    show = "from django.conf import settings as s; print(s.SECRET_KEY_FALLBACKS, s.ALLOWED_HOSTS[-2:])"
    done = quiesce("shell", "--no-imports", "--command", show, cwd=tmp_path, env=env)
    assert done.stdout.splitlines()[-1] == "['old', 'older'] ['a.test', 'b.test']"


def test_the_migrations_match_the_models(tmp_path):
    done = quiesce("makemigrations", "--check", "--dry-run", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.django_db
def test_commits_wait_for_the_disk():
    query, wanted = {"sqlite": ("PRAGMA synchronous", 2), "postgresql": ("SHOW synchronous_commit", "on")}[DATABASE]
    with connection.cursor() as cursor:
        cursor.execute(query)
        assert cursor.fetchone() == (wanted,)


def test_starting_together_makes_one_secret(tmp_path):
    with ThreadPoolExecutor(16) as pool:
        made = set(pool.map(lambda _: kept_secret(tmp_path / "data" / "key", secrets.token_hex), range(16)))
    assert made == {(tmp_path / "data" / "key").read_text().strip()}


def test_a_secret_saved_by_an_editor_reads_the_same(tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsecret\r\n\r\n")
    assert kept_secret(tmp_path / "key", secrets.token_hex) == "secret"


def test_help_lists_every_command_and_writes_nothing(tmp_path):
    done = quiesce("--help", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert {"demo", "serve", "token", "up", "verify", "webhook", "work"} <= set(done.stdout.split())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", main.list_commands(None))
def test_the_manual_covers_the_command(name):
    assert f"`quiesce {name}" in (ROOT / "docs" / "cli.md").read_text()
