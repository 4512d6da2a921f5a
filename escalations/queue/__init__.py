"""Many escalations: finding them, and deciding them in bulk."""
