"""Changing the secret key must not make a call with a redacted argument look like a new one."""

import gzip
import json
from itertools import pairwise

import pytest
from django.utils.crypto import salted_hmac

from effects import DuplicateEffect, Ledger, store, sweeper
from effects.core import commands as c
from effects.core.answers import Granted
from effects.core.masking import payload
from effects.core.values import branch_id, new_id
from effects.core.words import Outcome
from effects.models import DigestKey, Effect
from effects.store import books, secrets
from tests.support import Stack
from tests.webhooks import runs, tools

OLD, NEW, THIRD = "a1b2c3d4" * 8, "e5f6a7b8" * 8, "c9d0e1f2" * 8
STEPS = [(OLD,), (OLD, NEW), (NEW, OLD), (NEW,)]
DIGEST = "0123456789abcdef" * 2
in_process = pytest.mark.django_db(transaction=True)


@pytest.fixture
def use(settings):
    """`use(key, *fallbacks)` makes this the process that has those keys. Each starts on its first use."""

    def become(key, *fallbacks):
        settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = key, list(fallbacks)
        books.forget_all()

    secrets._digest_key.cache_clear()
    yield become
    secrets._digest_key.cache_clear()


def refund(run, digest=None, reported=True):
    """Whether the call was let through."""
    args = payload({"cents": 500, "card": "4242424242"}, ["card"])
    digest = digest or secrets.keyed(DIGEST)
    call = c.Call(run, branch_id(run, "a"), new_id(run), "refund", 1, runs.IRREVERSIBLE, [run], digest, args)
    [answer] = store.submit([call]).answers
    if answer != Granted():
        assert answer.error == "DuplicateEffect"
        return False
    if reported:
        runs.submit(c.Report(run, call.id, Outcome.ISSUED_OK))
    return True


@in_process
def test_processes_on_neighbouring_steps_of_a_rotation_agree(use):
    for earlier, later in pairwise(STEPS):
        for first, second in ((earlier, later), (later, earlier)):
            use(*first)
            run = runs.opened()
            assert refund(run)
            use(*second)
            assert not refund(run)


@in_process
def test_a_process_that_gets_no_call_passes_the_key_on(use):
    use(OLD, NEW)
    run = runs.opened()
    assert refund(run, reported=False)
    use(NEW, OLD)
    sweeper.sweep()
    runs.submit(c.Report(run, Effect.objects.get().id, Outcome.ISSUED_OK))  # It stores the secrets under the new key.
    use(NEW)
    assert not refund(run)


@in_process
@pytest.mark.parametrize("step", STEPS[:3])
def test_a_digest_from_before_the_digest_key_was_stored_still_matches(use, step):
    use(OLD)
    run = runs.opened()
    assert refund(run, salted_hmac("quiesce.digest", DIGEST, algorithm="sha256").hexdigest()[:32])
    assert not DigestKey.objects.exists()
    use(*step)
    assert not refund(run)


@in_process
def test_a_start_that_forgot_the_fallback_does_no_lasting_harm(use):
    use(OLD)
    run = runs.opened()
    assert refund(run)
    use(NEW)
    sweeper.sweep()
    use(NEW, OLD)
    assert not refund(run)


@in_process
def test_the_database_alone_does_not_give_the_digests(use):
    use(OLD)
    refund(runs.opened())
    key, stored = secrets.digest_key(), Effect.objects.get().digest
    assert key.hex() not in json.dumps(DigestKey.objects.get().copies)
    use(THIRD)
    assert stored not in (DIGEST, secrets.keyed(DIGEST))


@in_process
def test_a_key_that_was_once_used_by_mistake_can_be_rotated_to(use):
    for step in [(OLD,), (NEW,), *STEPS[1:3]]:
        use(*step)
        sweeper.sweep()
    run = runs.opened()
    assert refund(run)
    use(OLD, NEW)
    assert not refund(run)


def keys_of(key, *fallbacks):
    return {"QUIESCE_SECRET_KEY": key, "QUIESCE_SECRET_KEY_FALLBACKS": ",".join(fallbacks)}


def test_a_refund_is_sent_once_through_a_rotation_and_a_restore(start_stack, new_database, tmp_path):
    stack = start_stack("tests.webhooks.tools", heartbeat=60, redis=False, env=keys_of(OLD, NEW))
    for name, step in (("first", (NEW, OLD)), ("second", (NEW,))):
        with Ledger(stack.url, stack.agent_token, patience=60).run(name) as run:
            with run.branch("a"):
                tools.refund(str(tmp_path / name))
                stack.env |= keys_of(*step)
                stack.restart()
                with pytest.raises(DuplicateEffect):
                    tools.refund(str(tmp_path / name))
            run.select("a")
        assert (run.wait(60).status, len((tmp_path / name).read_text().splitlines())) == ("committed", 1)

    stack.cli("backup", backup := tmp_path / "backup")
    show = ["shell", "--no-imports", "-c", "from effects.store import secrets; print(secrets.digest_key().hex())"]
    key = stack.cli(*show).stdout.strip()
    assert key not in gzip.decompress(backup.read_bytes()).decode()
    restored = Stack("", tmp_path / "restored", env={"DATABASE_URL": new_database(), **keys_of(NEW, OLD)})
    restored.cli("restore", backup)
    assert restored.cli(*show).stdout.strip() == key

    keyless = Stack("", tmp_path / "keyless", env={"DATABASE_URL": new_database(), **keys_of(THIRD)})
    keyless.cli("restore", backup, "--lost-secret-key")
    assert keyless.cli(*show).stdout.strip() not in ("", key)
