"""Settings of the interpreter for the long-lived processes."""

import gc


def spare_the_collector() -> None:
    """Call it after imports. Books hold many small objects but few cycles, so collecting often finds nothing."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
