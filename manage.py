#!/usr/bin/env python
"""The `quiesce` command for a checkout. Django's own commands work too."""

from effects.server.cli import main

if __name__ == "__main__":
    main()
