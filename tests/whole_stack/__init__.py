"""Generated agent programs, run through the real client, API, store and worker under faults, and judged by a model."""
