"""Settings of the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """What imports make lives for good. Searching it for garbage, then and at exit, is a third of a short command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def spare_the_collector() -> None:
    """Call it after imports. Books hold many small objects but few cycles, so collecting often finds nothing."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
