"""One escalation: what is known of it, how it is told, and its pages."""
