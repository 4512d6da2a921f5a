"""Pages and who may see them."""

from collections.abc import Mapping
from datetime import timedelta
from urllib.parse import urlsplit

from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured

from . import base
from .environment import checked, encrypted_or_local, roles_by_group

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    *base.INSTALLED_APPS,  # Last, since `escalations` disconnects signals of the others.
]

MIDDLEWARE = [
    "effects.server.middleware.shortcut",
    "effects.server.middleware.finish_reading",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
]

WHITENOISE_USE_FINDERS = True

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [base.QUIESCE_TEMPLATES],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "escalations.access.roles.abilities",
            ]
        },
    }
]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [NONE],
        "script-src": [SELF],
        "style-src": [SELF],
        "img-src": [SELF, "data:"],
        "connect-src": [SELF],
        "form-action": [SELF],
        "base-uri": [NONE],
        "frame-ancestors": [NONE],
    }
}

# Browsers share cookies between the ports of a host, so each ledger names its own.
_port = urlsplit(base.QUIESCE_PUBLIC_URL).port or ""
_prefix = "__Host-" if base.SESSION_COOKIE_SECURE else ""
SESSION_COOKIE_NAME = f"{_prefix}quiesce{_port}_session"
CSRF_COOKIE_NAME = f"{_prefix}quiesce{_port}_csrf"
CSRF_COOKIE_HTTPONLY = True
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
SESSION_ENGINE = "escalations.access.sessions"
SESSION_COOKIE_AGE = 12 * 3600

LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "/escalations/"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "escalations.access.backend.PersonBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]

# Behind a proxy everyone has one address, and locking that would let one person's typing shut out the rest.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "escalations.access.lockouts.counted_name"
AXES_HANDLER = "escalations.access.lockouts.Handler"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_ENABLE_RETRY_AFTER_HEADER = True
AXES_LOCKOUT_TEMPLATE = "access/locked_out.html"
AXES_DISABLE_ACCESS_LOG = True  # It would store the path of a one-time link.
AXES_ENABLE_ADMIN = AXES_VERBOSE = False

QUIESCE_OIDC_ISSUER = checked("QUIESCE_OIDC_ISSUER", encrypted_or_local, "")
QUIESCE_OIDC_CLIENT_ID = checked("QUIESCE_OIDC_CLIENT_ID", str, "")
QUIESCE_OIDC_CLIENT_SECRET = checked("QUIESCE_OIDC_CLIENT_SECRET", str, "")
QUIESCE_OIDC_SCOPES = checked("QUIESCE_OIDC_SCOPES", str, "openid email profile")
QUIESCE_OIDC_GROUPS: Mapping[str, str] = checked("QUIESCE_OIDC_GROUPS", roles_by_group, {})
if len({bool(QUIESCE_OIDC_ISSUER), bool(QUIESCE_OIDC_CLIENT_ID), bool(QUIESCE_OIDC_CLIENT_SECRET)}) > 1:
    raise ImproperlyConfigured(
        "Set QUIESCE_OIDC_ISSUER, QUIESCE_OIDC_CLIENT_ID and QUIESCE_OIDC_CLIENT_SECRET together."
    )
