"""`shmtrace report`."""

import os
import sys

import click


@click.command("report")
@click.argument("file")
@click.option("--all", "everything", is_flag=True, help="List every name, step and process, however many.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON document.")
def command(file: str, everything: bool, as_json: bool) -> None:
    """Say where a trace's time went, who died and what was lost.

    FILE is a trace of shmtrace's, or one in Chrome's JSON format.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads spin at import, on cores we can use
    from shmtrace.formats.reading import read
    from shmtrace.report.summary import summarize, to_json
    from shmtrace.report.terminal import print_report

    columns = read(file)
    if as_json:
        click.echo(to_json(summarize(columns), indent=2 if sys.stdout.isatty() else None))
    else:
        print_report(columns, sys.stdout, everything=everything)
