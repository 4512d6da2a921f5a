"""Every URL that the web process answers."""

from django.urls import include, path

from effects.api import api
from effects.server import health
from escalations.api import router

api.add_router("", router)

urlpatterns = [
    path("api/v1/", api.urls),
    path("healthz", health.everything),
    path("healthz/web", health.web),
    path("", include("escalations.urls")),
]
