from django.apps import AppConfig
from django.contrib.contenttypes.management import create_contenttypes
from django.db.models.signals import post_migrate


class EscalationsConfig(AppConfig):
    name = "escalations"

    def ready(self) -> None:
        """Roles need no permissions or content types, and those tables may be an application's."""
        post_migrate.disconnect(create_contenttypes)
        post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
