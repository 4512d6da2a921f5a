"""Every page."""

from pathlib import Path

from django.urls import include, path
from django.views.generic import RedirectView, TemplateView

from escalations.access import requires

_blank = requires("viewer")(TemplateView.as_view(template_name="base.html"))
_parts = ("access", "webhooks", "reports", "runs", "overview")

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="queue")),
    path("escalations/", _blank, name="queue"),
    path("escalations/<slug:case_id>/", _blank, name="escalation"),
    *(path("", include(f"escalations.{p}.urls")) for p in _parts if (Path(__file__).parent / p / "urls.py").exists()),
]
