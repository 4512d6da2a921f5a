"""Telling the ledger's database from an application's, whose DATABASE_URL may be in the environment."""

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from effects.server.data import OWN_DATABASE_URL, database_variable

LEDGER_APPS = ("effects", "escalations")
_LEDGER_MARKS = {"effects_run", "escalations_decision"}
# A ledger of its own has rows in these, from wrong passwords or from an earlier version.
_ALSO_THE_LEDGERS = {"auth_permission", "axes_accessattempt", "django_content_type", "django_session"}
_NAMES_SHOWN = 3

# Tables that an extension brought, such as PostGIS's, are in many a new database.
_POSTGRESQL_TABLES = """
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f') AND nspname !~ '^(pg_|information_schema$)' AND (%s OR pg_table_is_visible(c.oid))
        AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
"""


def require_own_database() -> None:
    """A ledger that already shares its database goes on working."""
    present = _tables()
    if not present >= _LEDGER_MARKS:
        _refuse(_foreign(present), "and no ledger")


def require_unshared_database() -> None:
    """For a command that empties tables."""
    _refuse(_foreign(_tables()) - _ALSO_THE_LEDGERS, "and this command empties tables")


def library_tables() -> set[str]:
    """Those of Django and its add-ons, which an application has under the same names."""
    models = apps.get_models(include_auto_created=True)
    return {model._meta.db_table for model in models if model._meta.app_label not in LEDGER_APPS}


def _tables() -> set[str]:
    if connection.vendor != "postgresql":
        return set(connection.introspection.table_names())
    with connection.cursor() as cursor:
        # A URL that was given to Quiesce by name may mean one schema of a larger database.
        cursor.execute(_POSTGRESQL_TABLES, [database_variable() != OWN_DATABASE_URL])
        return {name for (name,) in cursor.fetchall()}


def _foreign(present: set[str]) -> set[str]:
    """Django's own tables count only if they have rows, since a first migration that was cut short leaves them too."""
    unknown = present - {"django_migrations", *connection.introspection.django_table_names()}
    return unknown | set(filter(_has_rows, present & library_tables()))


def _has_rows(table: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
        return cursor.fetchone() is not None


def _refuse(foreign: set[str], reason: str) -> None:
    if not foreign:
        return
    shown = ", ".join(sorted(foreign)[:_NAMES_SHOWN]) + (", ..." if len(foreign) > _NAMES_SHOWN else "")
    other = "to `sqlite` for the data folder" if connection.vendor == "postgresql" else "choose another --data"
    raise ImproperlyConfigured(
        f"The database {connection.settings_dict['NAME']} holds another application's tables ({shown}), {reason}. "
        f"Nothing was changed. Set {OWN_DATABASE_URL} to an empty PostgreSQL database, or {other}."
    )
