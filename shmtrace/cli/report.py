"""`shmtrace report`."""

import os
import sys

import click

from shmtrace.cli import say
from shmtrace.errors import Error
from shmtrace.files import check_writable


@click.command("report")
@click.argument("file")
@click.option("--all", "everything", is_flag=True, help="List every name, step and process, however many.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON document.")
@click.option("--html", metavar="FILE", help="Write it with charts, as one page that needs no network.")
def command(file: str, everything: bool, as_json: bool, html: str | None) -> None:
    """Say where a trace's time went, who died and what was lost.

    FILE is a trace of shmtrace's, or one in Chrome's JSON format.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads spin at import, on cores we can use
    from shmtrace.formats.reading import read
    from shmtrace.report.summary import summarize, to_json
    from shmtrace.report.terminal import print_report

    if html is not None:
        check_writable(html)
        if os.path.realpath(html) == os.path.realpath(file):
            raise Error(f"{html} is the trace itself; give --html another name, such as report.html")
    columns = read(file)
    if html is not None:
        from shmtrace.report.html.document import write

        write(columns, html, os.path.basename(file))
        say(f"saved {html}")
    if as_json:
        click.echo(to_json(summarize(columns), indent=2 if sys.stdout.isatty() else None))
    elif html is None:
        print_report(columns, sys.stdout, everything=everything)
