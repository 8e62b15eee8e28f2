"""`shmtrace stop`."""

import click

from shmtrace.cli import say
from shmtrace.cli._live import channel_options, open_channel
from shmtrace.collector import client


@click.command("stop")
@channel_options()
def command(channel: str | None, user: int | None) -> None:
    """End a channel's recording, and wait until its trace is saved."""
    with open_channel(channel, user) as opened:
        say(f"saved {client.stop(opened)}")
