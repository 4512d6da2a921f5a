"""`GET /runs/{id}/report`."""

from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import Field

from effects.api.auth import Bearer, token_of
from effects.api.problems import responses
from effects.core.errors import NotFound
from effects.core.values import storable
from effects.models import Run
from escalations.reports import queries

router = Router(tags=["runs"])


@router.get("/runs/{run_id}/report", auth=Bearer(), response=responses(dict[str, Any], 404, 422))
def get_report(request: HttpRequest, run_id: str, version: Query[Annotated[int, Field(ge=1)] | None] = None) -> Any:
    """The run's partial-effect report, by default its last version. Its JSON Schema is at `/reports/schema.json`."""
    scope, run_id = token_of(request).scope, storable(run_id)
    visible = Run.objects.filter(id=run_id) if scope is None else Run.objects.filter(id=run_id, scope=scope)
    if not visible.exists():
        raise NotFound(f"There is no run {run_id}.")
    if (report := queries.text(run_id, version)) is None:
        raise NotFound(f"Run {run_id} has no report{f' of version {version}' if version else ''}.")
    return HttpResponse(report, content_type="application/json")
