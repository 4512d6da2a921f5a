"""Partial-effect reports. The core writes each version as the payload of an event; this package shows them."""
