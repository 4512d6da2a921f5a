"""The gate: whether a call runs now, is shared, is staged or is refused. Decided at the call, never at the merge."""

from effects.core import branches, chains, evidence, leases, limits, redaction
from effects.core.answers import DONE, Answer, Granted, Pending, Shared, Staged
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Call, Confirm, Looked, Report, Withdraw
from effects.core.errors import (
    BranchClosed,
    DuplicateEffect,
    EffectBudgetExceeded,
    InvalidRequest,
    LedgerUnavailable,
    OutcomeUnknown,
    UnkeyedSpeculativeEffect,
)
from effects.core.rows import Branch, Compensation, Effect, Read
from effects.core.steps import begin_attempt, is_current, renew_grant
from effects.core.words import UNSETTLED, BranchStatus, Fate, Loss, Mode, Outcome, Step


def admit(batch: Batch, book: Book, call: Call) -> Answer:
    branch = book.branch(call.branch)
    call.keys = sorted(set(call.keys))
    if call.id in book.effects or call.id in book.by_call or call.id in branch.withdrawn:
        return _answer_again(batch, book, branch, call)
    if branch.status is not BranchStatus.OPEN:
        raise BranchClosed(f"{call.tool} was not called: {branches.why_closed(branch)}. Stop working on it.")
    if not call.keys:
        branches.lose(batch, book, branch, Loss.UNKEYED)
        raise UnkeyedSpeculativeEffect(
            f"{call.tool} changes the world but has no key, so it was not called and its branch is closed. "
            'Name what it touches, as in @effect(key="order:{order}"), or declare it @read_only.'
        )
    if redaction.in_keys(book, call.keys):
        raise InvalidRequest(f"{call.tool} was not called: {redaction.IN_A_KEY}")
    if earlier := _made_already(book, branch, call):
        return _join(batch, book, branch, call, earlier)

    reason = _reason_to_stage(book, branch, call)
    if (
        reason is None
        and call.traits.exclusive
        and (link := chains.same_next_link(book, branch.id, call.keys, call.digest))
    ):
        # A result that could not be stored cannot be handed over. The call is staged, and shared if its branch wins.
        if link.outcome is Outcome.ISSUED_UNKNOWN and link.leased:
            return _await(batch, book, branch, link)
        if chains.is_intact(link) and link.result is not None:
            return _join(batch, book, branch, call, link)
    if last := _repeated(book, branch, call):
        if last.id in branch.unconfirmed:
            return _await_confirmation(batch, branch, last)
        state = "is already queued and will be sent once" if last.mode is Mode.STAGED else "has already been done"
        raise DuplicateEffect(f"This exact {call.tool} call {state}. It was not repeated. Do not call it again.")
    if reason is None and (reason := _reason_busy(batch, book, branch, call)) and call.traits.waits:
        return Pending(reason)

    effect = _new_effect(batch, book, branch, call, Mode.STAGED if reason else Mode.EAGER)
    if reason:
        book.save(effect)
        batch.emit(book, "effect.staged", effect.id, {"reason": reason})
        _expect_confirmation(batch, book, branch, effect)
        return Staged(effect.id, reason)
    if call.traits.reversible:
        book.save(Compensation(run_id=call.run, effect_id=effect.id, tool=call.tool, version=call.version))
    begin_attempt(batch, book, effect, Step.ISSUE, call.actor)
    leases.set_leased(batch, book, effect, True)
    return Granted()


def record_read(batch: Batch, book: Book, look: Looked) -> Answer:
    branch = book.branch(look.branch)
    if branch.status is not BranchStatus.OPEN or look.id in book.reads:
        return DONE
    if not look.keys:
        if book.unanswered[branch.id]:  # Otherwise it can prove nothing, and is not worth a write.
            branch.read_at = batch.now
            book.save(branch)
        return DONE
    if len(book.reads_of[branch.id]) >= limits.READS:
        branches.lose(batch, book, branch, Loss.FAILED)  # It has planned on a read that can never be judged.
        raise InvalidRequest(f"A branch can make at most {limits.READS:,} keyed reads, so {branch.name} is closed.")
    # A start in the future says nothing of when the read began.
    began_at = max(look.began_at if look.began_at <= batch.now else 0, book.run.opened_at)
    book.save(
        Read(
            id=look.id,
            run_id=look.run,
            branch_id=branch.id,
            tool=look.tool,
            keys=[redaction.widened(book, key) for key in look.keys],
            began_at=began_at,
            ended_at=batch.now,
        )
    )
    return DONE


def confirm(batch: Batch, book: Book, command: Confirm) -> Answer:
    branch = book.branch(command.branch)
    if branch.unconfirmed.pop(command.effect, None) is not None:
        book.save(branch)
    return DONE


def withdraw(batch: Batch, book: Book, command: Withdraw) -> Answer:
    """Take back whatever was recorded for a call whose caller heard only that the ledger was out of reach."""
    branch = book.branch(command.branch)
    if command.id in branch.withdrawn:
        return DONE
    effect = book.effects.get(book.by_call.get(command.id, command.id))
    if effect is None:
        if branch.status is BranchStatus.OPEN and len(branch.withdrawn) >= limits.EFFECTS:
            branches.lose(batch, book, branch, Loss.FAILED)
    elif effect.id == command.id and effect.mode is Mode.EAGER:
        evidence.report(batch, book, Report(command.run, effect.id, Outcome.NOT_ISSUED))
    elif branch.unconfirmed.pop(effect.id, None) is not None:
        _take_back(batch, book, branch, effect)
    if branch.status is BranchStatus.OPEN:
        branch.withdrawn.append(command.id)
    book.save(branch)
    return DONE


def _take_back(batch: Batch, book: Book, branch: Branch, effect: Effect) -> None:
    if effect.mode is Mode.STAGED:
        if effect.fate is Fate.QUEUED:
            evidence.settle(batch, book, effect, Fate.WITHDRAWN)
    elif any(
        later.leased
        for key in effect.keys
        for later in book.oldest_first(book.branch_on_key[branch.id, key], effect.seq)
    ):
        # The branch has built on a link that it never knew it had, so it has no honest place in the chain.
        branches.lose(batch, book, branch, Loss.FAILED)
    else:
        del effect.holders[branch.id]
        effect.origins.pop(branch.id, None)
        book.save(effect)
        chains.classify(book, effect)


def _answer_again(batch: Batch, book: Book, branch: Branch, call: Call) -> Answer:
    effect = book.effects.get(book.by_call.get(call.id, call.id))
    if effect and effect.digest != call.digest:
        raise InvalidRequest(f"The id {call.id} was already used for another call.")
    if effect and call.id not in branch.withdrawn:
        if effect.mode is Mode.STAGED and effect.branch_id == branch.id:
            return Staged(effect.id, "it was staged before")
        if effect.id != call.id:
            return Shared(effect.id, effect.unmasked("result"))
        if is_current(effect, 1) and not effect.overdue and effect.branch_id == branch.id:
            renew_grant(batch, book, effect)
            return Granted()
    raise LedgerUnavailable(f"{call.tool} was not called: its request arrived after the call had been settled.")


def _made_already(book: Book, branch: Branch, call: Call) -> Effect | None:
    """An effect that this call repeats by accident: a replayed step, or a retry of a call that never answered."""
    for effect in book.newest_first(book.same_calls[branch.id, call.digest]):
        meant = effect.id == call.awaits or (call.origin is not None and effect.origins.get(branch.id) == call.origin)
        if branch.id in effect.holders or effect.mode is Mode.STAGED:
            if meant and effect.fate in UNSETTLED:
                return effect
        elif effect.leased and not effect.traits.exclusive:
            # An exclusive one is met as the next link instead.
            retried = meant or not call.traits.repeatable
            if retried and (effect.outcome is Outcome.ISSUED_UNKNOWN or chains.is_intact(effect)):
                return effect
    return None


def _join(batch: Batch, book: Book, branch: Branch, call: Call, effect: Effect) -> Answer:
    if effect.id in branch.unconfirmed and not _takes_over(batch, book, branch, call, effect):
        return _await_confirmation(batch, branch, effect)
    if effect.mode is Mode.STAGED:
        return Staged(effect.id, "it was staged before")
    if effect.outcome is Outcome.ISSUED_UNKNOWN:
        return _await(batch, book, branch, effect)
    if effect.result is None:
        raise DuplicateEffect(f"{call.tool} has already been done, but its result was not kept. Do not call it again.")
    if branch.id not in effect.holders:
        if call.origin:
            effect.origins[branch.id] = call.origin
        chains.hold(book, effect, branch.id, call.id)
        _expect_confirmation(batch, book, branch, effect)
        batch.emit(book, "effect.shared", effect.id, {"branch": branch.name})
    return Shared(effect.id, effect.unmasked("result"))


def _takes_over(batch: Batch, book: Book, branch: Branch, call: Call, effect: Effect) -> bool:
    """A replay may confirm a call whose first caller went silent. From then on, that caller cannot withdraw it."""
    replayed = call.origin is not None and effect.origins.get(branch.id) == call.origin
    if not replayed or branch.unconfirmed[effect.id] > batch.uptime:
        return False
    if (first_call := effect.holders.get(branch.id, effect.id)) not in branch.withdrawn:
        branch.withdrawn.append(first_call)
        book.save(branch)
    return True


def _await(batch: Batch, book: Book, branch: Branch, link: Effect) -> Answer:
    if branch.id != link.branch_id and branch.id not in link.askers:
        link.askers.append(branch.id)
        book.save(link)
        chains.classify(book, link)
    in_flight = link.running and link.step is Step.ISSUE and not link.overdue
    evidence_due = link.traits.checkable and batch.now < link.settles_at + batch.heartbeat_timeout
    if in_flight or (evidence_due and not (link.stalled or link.halt)):
        return Pending("the same call is in flight or being checked", awaits=link.id)
    raise OutcomeUnknown(
        f"The same {link.tool} call was already sent, and it is not known whether it took effect. "
        "It was not sent again. Do not retry it, and do not assume either result."
    )


def _await_confirmation(batch: Batch, branch: Branch, effect: Effect) -> Answer:
    """The first caller may yet withdraw the call, so a second must not be told that it stands."""
    if branch.unconfirmed[effect.id] > batch.uptime:
        return Pending("the same call is being answered", awaits=effect.id)
    raise OutcomeUnknown(f"The same {effect.tool} call was already made, and its caller went silent. Do not retry it.")


def _reason_to_stage(book: Book, branch: Branch, call: Call) -> str | None:
    traits = call.traits
    if traits.stage or book.run.stage:
        return "staging was asked for"
    if not (traits.reversible or traits.eager):
        return "it cannot be undone"
    if book.staged[branch.id] and (
        not traits.overtake
        or any((last := _last_call(book, branch, key)) and last.mode is Mode.STAGED for key in call.keys)
    ):
        return "an earlier call of this branch is staged"
    return None


def _reason_busy(batch: Batch, book: Book, branch: Branch, call: Call) -> str | None:
    for key in call.keys:
        if link := chains.next_link(book, branch.id, key, call.traits.exclusive):
            return f"{key} is in use by branch {book.branches[link.branch_id].name}"
        if lease := leases.blocker(batch, book, key, call.traits.exclusive):
            return f"{key} is in use by run {lease.run_id}"
    return None


def _last_call(book: Book, branch: Branch, key: str) -> Effect | None:
    """The branch's latest call on the key for which it got a result or `Staged`."""
    for effect in book.newest_first(book.branch_on_key[branch.id, key]):
        if effect.fate is Fate.QUEUED or (effect.leased and branch.id in effect.holders):
            return effect
    return None


def _repeated(book: Book, branch: Branch, call: Call) -> Effect | None:
    """The branch's own last call on a key, if this is the same call and has no undo."""
    if not (call.traits.reversible or call.traits.repeatable):
        for key in call.keys:
            last = _last_call(book, branch, key)
            if last and last.digest == call.digest:
                return last
    return None


def _new_effect(batch: Batch, book: Book, branch: Branch, call: Call, mode: Mode) -> Effect:
    run = book.run
    irreversible = mode is Mode.EAGER and not call.traits.reversible
    for budget, used, allowed in (
        ("max_effects", run.effects_used, run.max_effects),
        ("max_branch_effects", branch.effects_used, run.max_branch_effects),
        ("max_irreversible", run.irreversible_used, run.max_irreversible if irreversible else None),
    ):
        if allowed is not None and used >= allowed:
            batch.emit(book, "budget.refused", branch.id, {"budget": budget, "tool": call.tool})
            raise EffectBudgetExceeded(f"{call.tool} was not called: the budget {budget}={allowed} is used up.")
    if run.payload_size + call.args.size > limits.RUN_PAYLOAD_BYTES:
        raise InvalidRequest(
            f"{call.tool} was not called: the run's arguments and results would pass the limit of "
            f"{limits.RUN_PAYLOAD_BYTES:,} bytes. Pass references to large values, or split the work into several runs."
        )
    run.has_staged |= mode is Mode.STAGED
    effect = Effect(
        id=call.id,
        run_id=run.id,
        branch_id=branch.id,
        seq=len(book.effects),
        mode=mode,
        tool=call.tool,
        version=call.version,
        signature=call.signature or "",
        traits=call.traits,
        keys=call.keys,
        digest=call.digest,
        fate=Fate.STANDING if mode is Mode.EAGER else Fate.QUEUED,
        origins={branch.id: call.origin} if call.origin else {},
        created_at=batch.now,
    )
    redaction.put(book, effect, "args", call.args)
    run.payload_size += call.args.size
    evidence.count_against_budgets(book, effect, 1)
    return effect


def _expect_confirmation(batch: Batch, book: Book, branch: Branch, effect: Effect) -> None:
    branch.unconfirmed[effect.id] = batch.silent_at
    book.save(branch)
