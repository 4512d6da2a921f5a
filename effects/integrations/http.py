"""Tools whose call, check and undo are signed HTTP endpoints, in any language. `docs/protocol.md` has the requests."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from typing import Annotated, Any, Literal

import msgspec
from pydantic_core import to_json

from effects import (
    Absent,
    Changed,
    DeclarationError,
    Effect,
    NotApplied,
    PreconditionFailed,
    Present,
    Tool,
    current_effect,
    effect,
    outbound,
)
from effects.core import limits

__all__ = ["EndpointError", "http_tool"]

# Of the 4xx answers, these two are also given to a request that was, or still may be, acted on.
_PROVE_NOTHING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT)
_Secret = Annotated[
    str, msgspec.Meta(pattern=r"^whsec_(?=.{32})([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?\Z")
]


class EndpointError(Exception):
    """The endpoint's answer says nothing of what it did."""


class _Finding(msgspec.Struct):
    finding: Literal["present", "absent", "changed"]
    observed: Any = None


def http_tool(
    name: str,
    *,
    call: str,
    check: str | None = None,
    undo: str | None = None,
    snapshot: str | None = None,
    secret: str | Sequence[str],
    allow_private: bool = False,
    parameters: dict[str, Any] | None = None,
    **options: Any,
) -> Tool[..., Any]:
    """Declare a tool by the URLs of its steps, which may all be one. It takes its arguments by name.

    Give two secrets during a rotation. `parameters` is the JSON Schema from which an operator's form is made.
    `options` are those of `effect`.
    """
    urls = {"call": call, "check": check, "undo": undo, "snapshot": snapshot}
    given = {step: url for step, url in urls.items() if url is not None}
    for step, url in given.items():
        try:
            outbound.parse(url)
        except outbound.Forbidden as error:
            raise DeclarationError(f"The {step} of {name}: {error}") from None
    if "inject" in options:
        raise DeclarationError(f"{name} sends every argument over HTTP, so it cannot inject any.")
    endpoints = _Endpoints(name, given, _checked(name, secret), allow_private)
    tool: Tool[..., Any] = effect(name=name, **options)(endpoints.call)
    endpoints.timeout = tool.traits.timeout
    for step in given.keys() - {"call"}:
        getattr(tool, step)(getattr(endpoints, step))
    if parameters is not None:
        tool.parameters = parameters
    return tool


def _checked(name: str, secret: str | Sequence[str]) -> list[str]:
    try:
        listed = [secret] if isinstance(secret, str) else secret
        return list(msgspec.convert(listed, Annotated[list[_Secret], msgspec.Meta(min_length=1)]))
    except msgspec.ValidationError:
        raise DeclarationError(
            f"The secret of {name} must be whsec_ and at least 24 bytes in base64: "
            'echo "whsec_$(openssl rand -base64 32)" makes one.'
        ) from None


@dataclass(repr=False)
class _Endpoints:
    tool: str
    urls: dict[str, str]
    signing_secrets: list[str]
    allow_private: bool
    timeout: float = 0

    def call(self, /, **args: Any) -> Any:
        return _result(self._post("call", replace(current_effect(), args=args)))

    def undo(self, e: Effect) -> Any:
        return _result(self._post("undo", e))

    def snapshot(self, e: Effect) -> Any:
        return self._read("snapshot", e, Any)

    def check(self, e: Effect) -> Present | Absent | Changed:
        answer: _Finding = self._read("check", e, _Finding)
        if answer.finding == "absent":
            return Absent()
        return Present(answer.observed) if answer.finding == "present" else Changed(answer.observed)

    def _read(self, step: str, e: Effect, shape: Any) -> Any:
        answer = self._post(step, e)
        if answer.truncated:
            raise EndpointError(f"The {step} of {self.tool} answered with more than {limits.PAYLOAD_BYTES:,} bytes.")
        try:
            return msgspec.json.decode(answer.body, type=shape)
        except msgspec.DecodeError as error:
            raise EndpointError(f"The {step} of {self.tool} gave an answer that cannot be read: {error}.") from None

    def _post(self, step: str, e: Effect) -> outbound.Answer:
        """Returns only a 2xx answer."""
        record = asdict(replace(e, others=list(e.others)))
        body = to_json({"step": step, "tool": self.tool, "effect": record}, bytes_mode="base64")
        # A new id each time, or a receiver that drops repeated messages would answer a check from its memory.
        headers = outbound.signed_headers(f"msg_{secrets.token_hex(16)}", body, self.signing_secrets)
        try:
            answer = outbound.post(
                self.urls[step],
                body,
                headers,
                allow_private=self.allow_private,
                timeout=self.timeout,
                max_bytes=limits.PAYLOAD_BYTES,
            )
        except outbound.PrivateAddress as error:
            raise NotApplied(f"{error} Declare {self.tool} with allow_private=True if that is meant.") from error
        except outbound.NotSent as error:
            raise NotApplied(str(error)) from error
        if HTTPStatus.OK <= answer.status < HTTPStatus.MULTIPLE_CHOICES:
            return answer
        said = f"The {step} of {self.tool} was answered {answer.status}: {answer.body.decode(errors='replace')}"
        if step == "undo" and answer.status == HTTPStatus.PRECONDITION_FAILED:
            raise PreconditionFailed(said)
        rejected = answer.status // 100 == 4 and answer.status not in _PROVE_NOTHING
        raise NotApplied(said) if rejected else EndpointError(said)


def _result(answer: outbound.Answer) -> Any:
    """The status has said that it happened, and nothing about the body can take that back."""
    if answer.truncated:
        return f"Done. Its answer was not kept, since it is larger than {limits.PAYLOAD_BYTES:,} bytes."
    try:
        return json.loads(answer.body or b"null")
    except (ValueError, RecursionError):
        return answer.body.decode(errors="replace")
