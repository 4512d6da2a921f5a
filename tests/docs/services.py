"""The services that the manual's examples take for granted."""

import itertools
from collections import Counter


class Calendar:
    def __init__(self):
        self._slots, self._versions = {}, itertools.count()

    def get(self, slot):
        return self._slots.get(slot)

    def create(self, slot, guest, reference):
        return None if slot in self._slots else self._write(slot, guest, reference)

    def update(self, slot, guest, reference, if_match):
        return self._write(slot, guest, reference) if self._matches(slot, if_match) else None

    def delete(self, slot, if_match):
        return self._matches(slot, if_match) and self._slots.pop(slot)

    def _matches(self, slot, etag):
        return slot in self._slots and self._slots[slot]["etag"] == etag

    def _write(self, slot, guest, reference):
        self._slots[slot] = {"guest": guest, "reference": reference, "etag": next(self._versions)}
        return self._slots[slot]


class Payments:
    def __init__(self):
        self._balances = Counter()

    def balance(self, card):
        return self._balances[card]

    def charge(self, card, amount, idempotency_key):
        self._balances[card] -= amount
        return "charged"

    def refund(self, card, amount, reason):
        self._balances[card] += amount
        return "refunded"


class Mailer:
    def __init__(self, tenant):
        self.tenant = tenant

    def knows(self, user):
        return user == 42

    def send(self, user, text):
        return "sent"
