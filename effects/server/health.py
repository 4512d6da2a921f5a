"""Whether the parts are ready, for `up`, load balancers and monitors."""

from collections.abc import Callable

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe
from redis import Redis, RedisError

from effects.models import Worker
from effects.store.connecting import is_read_only, require_writable, using


def ping_redis(url: str) -> None:
    with Redis.from_url(url, socket_connect_timeout=2, socket_timeout=2) as redis:
        redis.ping()


def _database() -> bool:
    if connection.vendor == "postgresql":
        using(require_writable)
    else:  # On SQLite a write would queue behind every other.
        using(lambda database: database.query("SELECT 1"))
    return True


def _redis() -> bool:
    ping_redis(settings.REDIS_URL)
    return True


def _worker() -> bool:
    return Worker.objects.live().exists()


def _state(probe: Callable[[], bool]) -> str:
    try:
        return "ready" if probe() else "down"
    except (DatabaseError, RedisError) as error:
        return "read-only" if is_read_only(error) else "down"


def _report(**probes: Callable[[], bool]) -> JsonResponse:
    states = {part: _state(probe) for part, probe in probes.items()}
    response = JsonResponse(states, status=200 if set(states.values()) == {"ready"} else 503)
    response["Cache-Control"] = "no-store"
    # The status is the message. Django would log an error for every probe of a part that is still starting.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response


@require_safe
def everything(request: HttpRequest) -> JsonResponse:
    """200 when runs can be both recorded and reconciled."""
    return _report(database=_database, worker=_worker, **({"redis": _redis} if settings.REDIS_URL else {}))


@require_safe
def web(request: HttpRequest) -> JsonResponse:
    """200 when this process can record calls, which takes neither Redis nor a worker."""
    return _report(database=_database)
