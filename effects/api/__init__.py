"""The HTTP API under `/api/v1/`."""

from ninja import NinjaAPI

from effects.api import commands, problems, runs

api = NinjaAPI(
    title="Quiesce",
    version="1",
    docs_url=None,  # Its page would load scripts from a CDN.
    openapi_extra={"components": {"schemas": commands.SCHEMAS}},
)
problems.install(api)
api.add_router("", commands.router)
api.add_router("", runs.router)
