"""An agent that is killed after its reservation went out and before the answer came."""

import subprocess
import sys

from effects import Ledger
from effects.server.parts import PYTHON

from .client import call
from .shop import Fault, Shop
from .tools import reserve_slot

PATIENCE = 60


def reserve_and_die(shop: Shop, slot: int, guest: str, branch_id: str = "") -> None:
    """Reserve from another process, in the given branch or else without Quiesce, and kill that process."""
    silence = shop.suffer(Fault("PUT", "slots", lands="first", delay=PATIENCE))
    with subprocess.Popen([*PYTHON, __name__, str(slot), guest, branch_id], process_group=0) as agent:
        try:
            if not silence.reached.wait(PATIENCE):
                raise TimeoutError("The agent's reservation never reached the shop.")
        finally:
            agent.kill()
    silence.release.set()


def _reserve(slot: str, guest: str, branch_id: str) -> None:
    if not branch_id:
        call("PUT", f"/slots/{slot}", {"guest": guest})
        return
    with Ledger().branch(branch_id):
        reserve_slot(int(slot), guest)


if __name__ == "__main__":
    _reserve(*sys.argv[1:])
