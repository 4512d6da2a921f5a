"""The other ways in which a value is written. The ledger has only its JSON text, so its type is guessed from that."""

import base64
import html
import json
import re
from datetime import date, datetime
from urllib.parse import quote, quote_plus

_BASE64 = re.compile(r"(?:[\w-]{4})*+(?:[\w-]{2}==|[\w-]{3}=)?", re.ASCII)
_FRACTION = re.compile(r"-?\d+\.\d+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(T.+)?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WORD = re.compile(r"[A-Za-z0-9]+")
_PIECE = re.compile(r"([A-Za-z0-9]+)|(\\+)|(.)", re.DOTALL)


def printed(text: str) -> list[str]:
    """How Python prints the bytes, number, date or UUID that JSON writes as `text`."""
    if _FRACTION.fullmatch(text):
        return [text.rstrip("0").rstrip(".")]
    if _UUID.fullmatch(text):
        return [text.replace("-", "")]
    if match := _DATE.fullmatch(text):
        try:
            moment = (datetime if match[1] else date).fromisoformat(text)
        except ValueError:
            return []
        return [str(moment), moment.isoformat(), re.split(r"\(|, tzinfo|\)", repr(moment))[1]]
    if _BASE64.fullmatch(text):
        raw = base64.urlsafe_b64decode(text)
        return [raw.decode(errors="backslashreplace"), repr(raw)[2:-1], raw.hex(), base64.b64encode(raw).decode()]
    return []


def quoted(text: str) -> list[str]:
    """The usual spellings in a URL and in JSON, for where `escaped` would be too slow."""
    if _WORD.fullmatch(text):
        return []
    raw = text.encode(errors="surrogatepass")
    return [quote(raw), quote(raw, safe=""), quote_plus(raw), json.dumps(text)[1:-1]]


def longest_word(text: str) -> str:
    """What every spelling that `escaped` matches has in it."""
    return max(_WORD.findall(text), key=len, default="")


def escaped(text: str, within: str) -> str | None:
    """A pattern for `text` with any of its characters escaped, or None if `within` cannot hold such a spelling.

    Libraries disagree on which characters to escape, and one may quote what another has escaped.
    """
    if len(text) >= len(within) or _WORD.fullmatch(text) or not all(word in within for word in _WORD.findall(text)):
        return None
    return "".join(
        word or (r"(?:\\|%5[Cc])++" if backslashes else _escapes(other))
        for word, backslashes, other in _PIECE.findall(text)
    )


def _escapes(character: str) -> str:
    """In a repr, JSON, a URL or HTML."""
    raw = character.encode(errors="surrogatepass")
    forms = {
        character,
        ascii(character)[1:-1],
        repr(raw)[2:-1],
        json.dumps(character)[1:-1],
        json.dumps(character)[1:-1] if character > "~" else f"\\u{ord(character):04x}",
        "".join(f"%{byte:02x}" for byte in raw),
        quote(quote(raw, safe="")),
        "+" if character == " " else html.escape(character),
        f"&#{ord(character)};",
    }
    choices = (r"\\*+".join(map(re.escape, form.lstrip("\\").split("\\"))) for form in sorted(forms, key=len)[::-1])
    return rf"\\{{0,8}}+(?i:{'|'.join(choices)})"
