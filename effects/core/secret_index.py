"""Finding which of many redacted values a text may hold, at a cost that does not grow with their number."""

import json
from collections import defaultdict
from collections.abc import Iterable

from effects.core import masking, spellings

_NEEDLE_CHARS = 32
"""Its start is enough to pick a secret out, and a long one is then not held once for each spelling."""


class _Needles:
    def __init__(self) -> None:
        self._owners: defaultdict[str, set[str]] = defaultdict(set)
        self._lengths: set[int] = set()

    def add(self, needle: str, secret: str) -> None:
        needle = needle[:_NEEDLE_CHARS]
        self._owners[needle].add(secret)
        self._lengths.add(len(needle))

    def owners(self, text: str) -> set[str]:
        found = masking.found_in(text, self._owners.keys(), self._lengths)
        return {secret for needle in found for secret in self._owners[needle]}


class SecretIndex:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.values: set[str] = set()
        self._spellings, self._words = _Needles(), _Needles()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        for secret in set(secrets) - self.values:
            self.values.add(secret)
            for spelling in masking.usual_spellings([secret]):
                self._spellings.add(masking.to_json(spelling)[1:-1], secret)
                self._words.add(spellings.longest_word(spelling), secret)

    def in_json(self, text: str) -> set[str]:
        if not self.values:
            return set()
        # These are the escapes that a client may use where `to_json` has none.
        return self._spellings.owners(masking.to_json(json.loads(text)) if "\\u" in text or "\\/" in text else text)

    def in_message(self, text: str) -> set[str]:
        """A message may escape any character but a letter or a digit."""
        return self._words.owners(text)
