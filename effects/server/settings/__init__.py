"""Django's settings, read from the environment. `docs/deployment.md` lists the variables."""

from .base import *  # noqa: F403

# isort: split
from .access import *  # noqa: F403
