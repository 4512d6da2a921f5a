"""People, their roles, and how they sign in."""

from .links import sign_in_link
from .roles import requires, role_of

__all__ = ["requires", "role_of", "sign_in_link"]
