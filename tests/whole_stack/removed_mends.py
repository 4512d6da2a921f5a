"""Faults that the product once had, and the edits that bring each back. They apply as a module is imported."""

from importlib.machinery import SourceFileLoader
from typing import NamedTuple

VARIABLE = "WHOLE_STACK_FAULT"


class Edit(NamedTuple):
    module: str
    old: str
    new: str

    def apply(self, source):
        assert source.count(self.old) == 1, f"{self.module} has been reworded: restate how to take the mend out"
        return source.replace(self.old, self.new)


class Fault(NamedTuple):
    violation: str
    edits: list[Edit]


FAULTS = {
    "an outcome is dropped": Fault(
        "missing",
        [
            Edit(
                "effects.store.submitting",
                "retry = Retry(",
                "from effects.core.answers import Refused; retry = Refused(",
            ),
            Edit("effects.client.channel", "self._undelivered.note(reply.command, refusal)", "pass"),
            Edit("effects.core.unanswered", "call.branch_id == branch.id and call.unreported", "False"),
        ],
    ),
    "entrants under one key are not told apart": Fault(
        "doubled", [Edit("effects.client.ledger", "None if key is None else new_run_id()", "None")]
    ),
    "a retried task repeats its calls": Fault(
        "doubled", [Edit("effects.client.replay", "fingerprint(self._path, number)", "None")]
    ),
    "a run ignores the branch around it": Fault(
        "orphan", [Edit("effects.client.entering", "outer := context.current_branch()", "outer := None")]
    ),
    "a forked child stays in its parent's branch": Fault(
        "missing", [Edit("effects.client.context", "here and here.pid == os.getpid()", "here")]
    ),
    "interleaved generators mix their branches": Fault(
        "missing", [Edit("effects.client.context", "not _is_inherited(outer)", "False")]
    ),
    "a tool calls a tool": Fault(
        "missing", [Edit("effects.client.calling", "if context.effect.get() is not None:", "if False:")]
    ),
    "a lazy result counts as done": Fault("missing", [Edit("effects.client.finishing", "if unfinished:", "if False:")]),
    "a validator runs twice": Fault(
        "arguments",
        [
            Edit("effects.client.hints", "if not self.validators:", "if True:"),
            Edit("effects.client.encoding", "hint.is_plain and type(value)", "type(value)"),
        ],
    ),
    "a stray that no check finds is written off": Fault(
        "orphan", [Edit("effects.core.findings", "effect.traits.may_vanish", "True")]
    ),
    "a call that the winner saw land is undone": Fault(
        "missing", [Edit("effects.core.branches", "unanswered.relied_on(book, branch)", "()")]
    ),
    "a secret is passed on in the clear": Fault(
        "leak", [Edit("effects.core.redaction", "shown is None or not (secrets := index.in_json(shown))", "True")]
    ),
}


def bring_back(name):
    as_written = SourceFileLoader.get_code

    def get_code(loader, module):
        edits = [edit for edit in FAULTS[name].edits if edit.module == module]
        if not edits:
            return as_written(loader, module)
        source = loader.get_source(module)
        for edit in edits:
            source = edit.apply(source)
        return compile(source, loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code
