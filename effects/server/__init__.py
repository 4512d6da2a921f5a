"""The wiring: settings, URLs, the command line and the processes that it runs."""
