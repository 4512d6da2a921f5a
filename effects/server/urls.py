"""Every URL that the web process answers."""

from django.urls import include, path

from effects.api import api
from effects.server import errors, health
from escalations.api import router
from escalations.reports.api import router as reports

api.add_router("", router)
api.add_router("", reports)

urlpatterns = [
    path("api/v1/", api.urls),
    path("healthz", health.everything),
    path("healthz/web", health.web),
    path("", include("escalations.urls")),
]
handler400 = errors.bad_request
handler404 = errors.not_found
