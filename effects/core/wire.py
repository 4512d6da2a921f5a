"""The envelope of `POST /api/v1/commands`."""

import msgspec
from msgspec import Raw, Struct

from effects.core import limits
from effects.core.answers import AnyAnswer, Refused
from effects.core.commands import AgentCommand, Command
from effects.core.errors import InvalidRequest
from effects.core.values import storable

PATH = "/api/v1/commands"
CLOCK_DRIFT = 1e-3
"""How much faster than the ledger's another clock may run."""


class Watch(Command):
    """Has the run ended or escalated? Cheap enough to poll. The answer may leave out the run's branches."""


ClientCommand = AgentCommand | Watch


class Retry(Refused):
    """The ledger failed on this command's run. Send the command again, ahead of that run's later ones."""


class Request(Struct):
    commands: list[ClientCommand]
    retries: bool = False
    """The client understands the answer `retry`. If not, a run that fails can fail the whole request."""


class Response(Struct):
    answers: list[AnyAnswer | Retry]
    """One for each command, in order."""
    now: float
    """The ledger's clock, read before this response was sent."""
    heartbeat_timeout: float


_decode_command = msgspec.json.Decoder(ClientCommand).decode


def decode_command(text: bytes | Raw) -> Command | Refused:
    """Each is decoded on its own, so that a bad one does not fail its batch."""
    if len(text) > limits.COMMAND_BYTES:
        return Refused.because(InvalidRequest(f"A command can have at most {limits.COMMAND_BYTES:,} bytes."))
    try:
        command: Command = _decode_command(text)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        return Refused.because(InvalidRequest(storable(f"The command is not valid: {error}".replace("$.", ""))))
    return command
