"""On PYTHONPATH, this breaks one rule in every process: `Absent` is believed without waiting for the settle window."""

from effects.core import findings

findings._look_again = lambda batch, effect: findings._gone(batch, batch.books[effect.run_id], effect)
