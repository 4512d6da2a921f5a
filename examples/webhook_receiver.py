"""Receive Quiesce's webhooks, verify their signatures, and print what each says.

    quiesce webhook add http://127.0.0.1:9000/ --allow-private
    WEBHOOK_SECRET=whsec_... python examples/webhook_receiver.py
    quiesce webhook ping 1

The verification is `Receiver.receive` in effects/server/demo/receiver.py, which `quiesce demo` uses too.
"""

import signal

import click

from effects.server.demo.receiver import Message, Receiver


def show(message: Message) -> None:
    kind, data = message["type"], message["data"]
    match kind:
        case "escalation.opened":
            click.echo(f"{kind}: {data['effect']['tool']} in run {data['run_id']} needs a person ({data['cause']})")
        case "run.partial_effects":
            # Messages can arrive out of order: of a run's reports, keep the one with the highest version.
            click.echo(f"{kind}: run {data['run_id']}, version {data['version']}")
            for leftover in data["leftovers"]:
                click.echo(f"  {leftover['tool']} {leftover['args']}: {leftover['why']}")
        case _:
            click.echo(f"{kind}: {data}")


@click.command()
@click.option("--secret", envvar="WEBHOOK_SECRET", show_envvar=True, required=True, help="The endpoint's secret.")
@click.option("--port", type=click.IntRange(0, 65535), default=9000, show_default=True)
def main(secret: str, port: int) -> None:
    with Receiver(show, secret, port) as receiver:
        click.echo(f"Listening at {receiver.url}")
        signal.pause()


if __name__ == "__main__":
    main()
