"""The HTTP API under `/api/v1/`."""

from typing import Any

from ninja import NinjaAPI
from ninja.openapi.schema import OpenAPISchema

from effects.api import commands, problems, runs


class _API(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        """`openapi_extra` cannot add to the components that ninja makes itself."""
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"] |= commands.SCHEMAS
        return schema


api = _API(
    title="Quiesce",
    version="1",
    docs_url=None,  # Its page would load scripts from a CDN.
)
problems.install(api)
api.add_router("", commands.router)
api.add_router("", runs.router)
