"""What `run` and `collect` share."""

import os
from collections.abc import Callable
from typing import Any, TextIO

import click

from shmtrace.channel.control import user_id
from shmtrace.cli._live import Checked, Command, categories_option
from shmtrace.collector.options import Options, buffer_size, output_path, period

_OPTIONS: list[Callable[[Any], Any]] = [
    click.option("--out", metavar="FILE", help="The trace; {host}, {rank} and {pid} are filled in. [default: run.npz]"),
    categories_option,
    click.option(
        "--buffer",
        type=Checked("size", buffer_size),
        help="Shared memory for the whole recording. [default: 64M, or a quarter of what is free]",
    ),
    click.option("--lossless", is_flag=True, help="Make writers wait for room, where they would drop events."),
    click.option("--last", type=Checked("time", period), help="Keep only the newest events, such as those of 30s."),
    click.option("--compress", is_flag=True, help="Write a smaller file, more slowly."),
]


def recording_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def to_options(command: str, channel: str, given: dict[str, Any], **more: Any) -> Options:
    return Options(
        command=f"shmtrace {command}",
        channel=channel,
        uid=user_id(given["user"]),
        out=None if given["out"] is None else output_path(given["out"]),
        level=given["level"],
        filter=given["categories"],
        buffer=given["buffer"],
        lossless=given["lossless"],
        last_ns=given["last"],
        compress=given["compress"],
        **more,
    )


def shown(path: str) -> str:
    """A path as the user would write it."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except FileNotFoundError:  # the working directory was deleted
        return path


def report_on(path: str, file: TextIO) -> None:
    from shmtrace.formats.npz import read
    from shmtrace.report.terminal import print_report

    print_report(read(path), file)
