"""Storage, queues, transport security and logs."""

import secrets
from pathlib import Path
from urllib.parse import urlsplit

from effects.core import limits
from effects.server.data import DEFAULT_FOLDER, LAST_URL, LEDGER, database_url, kept_secret
from effects.server.logs import without_secrets

from .environment import LOOPBACK, checked, listed, long_key, one_of, origin, postgresql, seconds, sqlite

QUIESCE_DATA = Path(checked("QUIESCE_DATA", str, DEFAULT_FOLDER)).expanduser().resolve()
QUIESCE_HEARTBEAT_TIMEOUT = checked("QUIESCE_HEARTBEAT_TIMEOUT", seconds, 30.0)
_last_url = QUIESCE_DATA / LAST_URL
QUIESCE_PUBLIC_URL = checked(
    "QUIESCE_PUBLIC_URL", origin, _last_url.read_text() if _last_url.exists() else "http://127.0.0.1:8000"
).rstrip("/")
QUIESCE_SWEEPS = ["escalations.webhooks.sweep", "escalations.overview.tallies.sweep", "escalations.runs.terms.sweep"]

DEBUG = False
SECRET_KEY = checked("QUIESCE_SECRET_KEY", long_key, "") or kept_secret(
    QUIESCE_DATA / "secret-key", lambda: secrets.token_urlsafe(48)
)
SECRET_KEY_FALLBACKS = listed("QUIESCE_SECRET_KEY_FALLBACKS")

INSTALLED_APPS = ["effects", "escalations"]
ROOT_URLCONF = "effects.server.urls"
WSGI_APPLICATION = "effects.server.wsgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.REQUEST_BYTES

DATABASES = {"default": postgresql(database_url()) if database_url() else sqlite(QUIESCE_DATA / LEDGER)}

REDIS_URL = checked("REDIS_URL", str, "")
RQ_SERIALIZER = "rq.serializers.JSONSerializer"
_queues = ("quiesce", "quiesce-webhooks") if REDIS_URL else ()
RQ_QUEUES = {name: {"URL": REDIS_URL, "SERIALIZER": RQ_SERIALIZER} for name in _queues}

# The wheel carries templates/ and static/ inside this package; a checkout has them at its top.
_server = Path(__file__).resolve().parents[1]
_assets = _server if (_server / "templates").is_dir() else _server.parents[1]
QUIESCE_TEMPLATES = _assets / "templates"
STATICFILES_DIRS = [_assets / "static"]
STATIC_URL = "/static/"

_public = urlsplit(QUIESCE_PUBLIC_URL)
_https = _public.scheme == "https"
QUIESCE_ON_LOOPBACK = _public.hostname in {host.strip("[]") for host in LOOPBACK}
ALLOWED_HOSTS = [_public.hostname, *LOOPBACK, *listed("QUIESCE_ALLOWED_HOSTS")]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
CSRF_COOKIE_SECURE = SESSION_COOKIE_SECURE = SECURE_SSL_REDIRECT = _https
SECURE_SSL_HOST = _public.netloc
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if _https else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = _https
# `serve` speaks plain HTTP, so an https address means that a proxy ends TLS in front of it.
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _https else None

_log_level = checked("QUIESCE_LOG_LEVEL", one_of("DEBUG", "INFO", "WARNING", "ERROR"), "INFO")
_formats = {
    "text": {"format": "%(asctime)s %(levelname)s %(name)s[%(process)d] %(message)s"},
    "json": {
        "()": "pythonjsonlogger.json.JsonFormatter",
        "fmt": "%(levelname)s %(name)s %(process)d %(message)s",
        "rename_fields": {"levelname": "level", "name": "logger", "exc_info": "exception"},
        "timestamp": True,
    },
}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"chosen": _formats[checked("QUIESCE_LOG_FORMAT", one_of(*_formats), "text")]},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "chosen", "filters": [without_secrets]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "effects": {"level": _log_level},
        "escalations": {"level": _log_level},
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
    },
}
