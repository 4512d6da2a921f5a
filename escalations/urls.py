"""Every page."""

from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="queue")),
    path("", include("escalations.queue.urls")),
    path("", include("escalations.cases.urls")),
    path("", include("escalations.runs.urls")),
    path("", include("escalations.overview.urls")),
    path("", include("escalations.reports.urls")),
    path("", include("escalations.webhooks.urls")),
    path("", include("escalations.access.urls")),
]
