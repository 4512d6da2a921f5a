"""The web process. It never imports a tools module."""

import os

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

os.environ["DJANGO_SETTINGS_MODULE"] = "effects.server.settings"
application = get_wsgi_application()

from effects import sweeper  # noqa: E402  (it needs the models that the line above loads)

# Import the views now, so that the first tool call does not wait for them.
get_resolver().resolve("/healthz")
sweeper.start()
