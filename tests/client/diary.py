"""A world in memory, and tools for it that are declared afresh with each test's options."""

from effects import Absent, Changed, NotApplied, PreconditionFailed, Present, current_effect, effect, read_only


class Diary:
    """Slots that can be booked and freed, and an outbox from which nothing can be taken back."""

    def __init__(self):
        self.slots = {}
        self.sent = []
        self.log = []
        self.reserve = self.reserving()
        self.send = self.sending()

        @read_only(key="slot:{slot}")
        def look(slot: int):
            return self.slots.get(slot)

        self.look = look

    @property
    def guests(self):
        return {slot: booking["guest"] for slot, booking in self.slots.items()}

    def book(self, slot, guest):
        if slot in self.slots:
            raise NotApplied(f"slot {slot} is taken")
        self.log.append(("book", slot))
        self.slots[slot] = {"guest": guest, "reference": current_effect().id}
        return self.slots[slot]

    def check(self, e):
        booking = self.slots.get(e.args["slot"])
        if booking is None:
            return Absent()
        return Present(booking) if booking["reference"] == e.id else Changed(booking)

    def free(self, e):
        if self.slots.get(e.args["slot"]) != e.observed:
            raise PreconditionFailed("the slot was rebooked")
        self.log.append(("free", e.args["slot"]))
        del self.slots[e.args["slot"]]

    def reversible(self, fn, **options):
        tool = effect(**{"key": "slot:{slot}", "settle": 0, **options})(fn)
        tool.check(self.check)
        tool.undo(self.free)
        return tool

    def reserving(self, then=lambda: None, **options):
        """`then` runs inside the call, once the booking has landed."""

        def reserve(slot: int, guest: str = "Ada") -> dict:
            booking = self.book(slot, guest)
            then()
            return booking

        return self.reversible(reserve, **options)

    def sending(self, **options):
        @effect(**{"key": "inbox:{user}", "settle": 0, **options})
        def send(user: int, text: str = "Hello") -> int:
            self.log.append(("send", user))
            self.sent.append(text)
            return len(self.sent)

        return send


def win(ledger, play, **options):
    """Play one branch, select it, and wait. The result has what `play` returned as its `returned`."""
    with ledger.run("test", **options) as run:
        with run.branch("a") as branch:
            returned = play()
        run.select(branch)
    result = run.wait(60)
    result.returned = returned
    return result


def lose(ledger, play, **options):
    """Play one branch, leave with no winner, and wait."""
    with ledger.run("test", **options) as run, run.branch("a"):
        play()
    return run.wait(60)
