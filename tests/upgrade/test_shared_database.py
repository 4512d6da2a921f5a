"""The release put its ledger into a Django application's database. Today's code touches only its own people there."""

import gzip
from types import SimpleNamespace

import pytest

from tests.server import application
from tests.support import ROOT
from tests.upgrade import people
from tests.upgrade.versions import Installation


def applications_rows(url):
    """All but the ledger's tables, the list of migrations, and Quiesce's own counts of wrong passwords."""
    return {
        name: {row for row in rows if "quiesce:" not in row[0]}
        for name, rows in application.contents(url).items()
        if not name.startswith(("effects_", "escalations_", "django_migrations"))
    }


@pytest.fixture(scope="module")
def shared(release, postgres, tmp_path_factory):
    url, folder = application.install(postgres.new_database()), tmp_path_factory.mktemp("shared")
    ledger = Installation(release, folder, url)
    ledger.cli("migrate")
    ledger.cli("person", "add", "ada", "--role", "operator")
    ledger.cli("person", "role", "carol", "viewer")  # The release let an application's user be given a role.
    ledger.cli("backup", folder / "by the release")
    before = applications_rows(url)
    ledger.install(ROOT)
    ledger.cli("backup", folder / "before migrating")
    with ledger:
        ledger.cli("backup", folder / "after migrating")
        yield SimpleNamespace(ledger=ledger, url=url, folder=folder, before=before)


@pytest.fixture
def ledger(shared):
    """The application's rows must be the same after every test."""
    yield shared.ledger
    assert applications_rows(shared.url) == shared.before


@pytest.mark.parametrize("command", ["remove alice", "role alice admin", "link alice"])
def test_an_applications_user_is_nobody_to_the_commands(ledger, command):
    assert "Nobody is named 'alice'" in ledger.cli("person", *command.split(), check=False).stderr


@pytest.mark.parametrize("name", ["alice", "admin"])
def test_an_applications_password_signs_nobody_in(ledger, name):
    assert people.sign_in(ledger, name, application.PASSWORD) is None


def test_the_pages_list_only_the_ledgers_people(ledger):
    root = people.add_with_password(ledger, "root", "admin")
    for path in ("/people/", "/escalations/"):
        page = root.get(path).text
        assert (">ada<" in page, "alice" in page) == (True, False)


@pytest.mark.parametrize("name", ["alice", "banned"])
def test_a_person_may_have_the_name_of_an_applications_user_who_is_locked_out(ledger, name):
    people.add_with_password(ledger, name, "viewer")
    assert people.sign_in(ledger, name)
    ledger.cli("person", "remove", name)
    assert people.sign_in(ledger, name) is None


def test_an_applications_user_who_had_a_role_keeps_it_and_outlives_their_removal(ledger):
    assert people.sign_in(ledger, "carol", application.PASSWORD).get("/runs/").status_code == 200
    ledger.cli("person", "remove", "carol")
    assert people.sign_in(ledger, "carol", application.PASSWORD) is None


@pytest.mark.parametrize("backup", ["before migrating", "after migrating"])
def test_a_backup_leaves_out_the_applications_users(shared, backup):
    text = gzip.decompress((shared.folder / backup).read_bytes())
    assert (b'"ada"' in text, b"alice" in text, b"banned" in text) == (True, False, False)


@pytest.mark.parametrize("backup", ["by the release", "before migrating"])
def test_a_restore_moves_out_only_the_ledgers_people(shared, postgres, tmp_path, backup):
    moved = Installation(ROOT, tmp_path, url := postgres.new_database())
    moved.cli("migrate")
    moved.cli("restore", shared.folder / backup)
    assert people.roles(moved) == {"ada": "operator", "carol": "viewer"}
    assert "alice" not in str(application.contents(url))


def test_the_release_can_restore_a_backup_that_was_made_before_migrating(release, shared, tmp_path):
    old = Installation(release, tmp_path, "")
    old.cli("restore", shared.folder / "before migrating")
    assert people.roles(old) == {"ada": "operator", "carol": "viewer"}


def test_a_shared_database_is_neither_restored_over_nor_flushed(release, shared, postgres, tmp_path):
    unused = Installation(release, tmp_path, url := application.install(postgres.new_database()))
    unused.cli("migrate")
    unused.install(ROOT)
    before = application.contents(url)
    for command in (["restore", shared.folder / "by the release"], ["flush", "--no-input"]):
        assert "another application's tables" in unused.cli(*command, check=False).stderr
    assert application.contents(url) == before
