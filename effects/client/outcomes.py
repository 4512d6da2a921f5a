"""What the end of a call proves, whether its caller was an agent or a worker."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from effects.core import masking
from effects.core.commands import Report
from effects.core.values import storable
from effects.core.words import Outcome

if TYPE_CHECKING:
    from effects.client.tool import Tool


def returned(
    tool: "Tool[..., Any]", run: str, effect: str, value: Any, secrets: Collection[str], attempt: int = 1
) -> Report:
    result, error = tool.codecs.result.keep(value, secrets)
    return Report(run, effect, Outcome.ISSUED_OK, result, storable(error), attempt)


def raised(
    tool: "Tool[..., Any]", run: str, effect: str, error: BaseException, secrets: Collection[str], attempt: int = 1
) -> Report:
    return Report(run, effect, outcome_of(tool, error), None, describe(error, secrets), attempt)


def outcome_of(tool: "Tool[..., Any]", error: BaseException) -> Outcome:
    return Outcome.ISSUED_ERR if tool.proves_nothing_happened(error) else Outcome.ISSUED_UNKNOWN


def describe(error: BaseException, secrets: Collection[str] = ()) -> str:
    try:
        message = str(error)
    except BaseException:  # An outcome must be reported whatever the error's own __str__ does.
        message = ""
    return storable(masking.scrub_message(f"{type(error).__name__}: {message}".removesuffix(": "), secrets))
