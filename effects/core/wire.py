"""The envelope of `POST /api/v1/commands`."""

from msgspec import Struct

from effects.core.answers import AnyAnswer
from effects.core.commands import AgentCommand, Command

PATH = "/api/v1/commands"


class Watch(Command):
    """Has the run ended or escalated? Cheap enough to poll. The answer may leave out the run's branches."""


ClientCommand = AgentCommand | Watch


class Request(Struct):
    commands: list[ClientCommand]


class Response(Struct):
    answers: list[AnyAnswer]
    """One for each command, in order."""
    now: float
    """The ledger's clock, read before this response was sent."""
    heartbeat_timeout: float
