"""Play a range of seeds, and print the trace of each that breaks a promise."""

import time
import traceback
from collections import Counter

import click

from .simulation import Simulation, simulate

MOST_FAILURES = 20


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=10_000, show_default=True, help="How many seeds to play.")
@click.option("--first", type=click.IntRange(0), default=0, show_default=True, help="The seed to start from.")
@click.option("--show", is_flag=True, help="Print the whole trace of the first seed, and play no others.")
def main(seeds, first, show):
    if show:
        simulation = Simulation(first, tracing=True)
        try:
            simulation.run()
        finally:
            click.echo(simulation.trace.about(None, limit=10_000))
        return
    endings, effects, failed, began = Counter(), 0, [], time.process_time()
    for played, seed in enumerate(range(first, first + seeds), 1):
        try:
            simulation = simulate(seed)
        except Exception:
            traceback.print_exc(limit=-3)
            failed.append(seed)
        else:
            endings.update(saved.run.status.value for saved in simulation.store.saved.values())
            effects += sum(len(saved.effects) for saved in simulation.store.saved.values())
        if played % 10_000 == 0 or played == seeds:
            ended = ", ".join(f"{number:,} {status}" for status, number in endings.most_common())
            cost = f"{time.process_time() - began:,.0f} s of CPU"
            click.echo(f"{played:,} seeds, {len(failed)} failed, in {cost}: {effects:,} effects; runs {ended}")
        if len(failed) == MOST_FAILURES:
            break
    if failed:
        raise click.ClickException(f"These seeds failed: {failed}. See all of one with --first SEED --show.")


if __name__ == "__main__":
    main()
