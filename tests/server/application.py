"""Somebody's Django application, on PostgreSQL."""

import subprocess
import sys

import psycopg

from tests.support.processes import environment

PASSWORD = "the application's password"
_INSTALL = f"""
import sys, django, environ
from django.conf import settings
from django.core.management import call_command

apps = ["axes", *(f"django.contrib.{{name}}" for name in ("auth", "contenttypes", "sessions"))]
settings.configure(DATABASES={{"default": environ.Env.db_url_config(sys.argv[1])}}, INSTALLED_APPS=apps)
django.setup()
call_command("migrate", skip_checks=True)

from axes.models import AccessAttempt
from django.contrib.auth.models import Group, User

alice = User.objects.create_user("alice", password={PASSWORD!r})
alice.groups.add(Group.objects.create(name="admin"))
User.objects.create(username="admin", password=alice.password, is_superuser=True, is_staff=True)
User.objects.create(username="banned", password=alice.password, is_active=False)
User.objects.create(username="carol", password=alice.password)
for name in ("alice", "banned"):
    AccessAttempt.objects.create(username=name, ip_address="127.0.0.1", failures_since_start=9)
"""
_ROWS = """
    CREATE TABLE shop_order (id serial PRIMARY KEY, buyer integer REFERENCES auth_user);
    INSERT INTO shop_order (buyer) VALUES (1);
    INSERT INTO django_session VALUES ('expired', 'a basket', '2020-01-01');
    UPDATE axes_accessattempt SET attempt_time = '2020-01-01' WHERE username = 'banned'
"""


def install(url):
    subprocess.run([sys.executable, "-c", _INSTALL, url], env=environment({}), check=True, stdout=subprocess.DEVNULL)
    execute(url, _ROWS)
    return url


def execute(url, sql):
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(sql)


def contents(url):
    """Every table's rows."""
    with psycopg.connect(url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        return {name: set(database.execute(f"SELECT t::text FROM {name} t")) for (name,) in tables}
