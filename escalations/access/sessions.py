"""Django's session engine, on Quiesce's own table."""

from django.contrib.sessions.backends import db

from escalations.models.access import Session


class SessionStore(db.SessionStore):
    @classmethod
    def get_model_class(cls) -> type[Session]:
        return Session
