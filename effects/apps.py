from django.apps import AppConfig
from django.db.backends.signals import connection_created


class EffectsConfig(AppConfig):
    name = "effects"

    def ready(self) -> None:
        from effects.store.connecting import prepare

        connection_created.connect(prepare)
