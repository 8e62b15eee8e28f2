"""`shmtrace run`."""

import contextlib
import os
import sys
from typing import Any

import click

from shmtrace._native import _support
from shmtrace.channel import names
from shmtrace.channel.control import Channel
from shmtrace.cli import _ranks, say
from shmtrace.cli._child import Child, exit_like
from shmtrace.cli._live import LEVEL, channel_options
from shmtrace.cli._recording import recording_options, report_on, shown, to_options
from shmtrace.collector import start
from shmtrace.collector.options import Options
from shmtrace.collector.session import Session
from shmtrace.errors import Error, NoSharedMemory
from shmtrace.units import counted

_OWN_FAILURE, _CANNOT_RUN, _NOT_FOUND = 125, 126, 127
_SURVIVORS_NAMED = 5


class _Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


def _program(words: tuple[str, ...]) -> list[str]:
    if words[0].startswith("-") and words[0] != "-m":
        raise click.UsageError(f"run has no option {words[0]}; see `shmtrace run --help`")
    is_python = words[0] == "-m" or (words[0].endswith(".py") and os.path.isfile(words[0]))
    return [sys.executable, *words] if is_python else list(words)


def _start(child: Child, words: list[str], env: dict[str, str]) -> int:
    try:
        return child.start(words, env)
    except OSError as error:
        status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        raise _Failure(f"cannot run {words[0]}: {error.strerror}", status) from None


def _environment(channel: str, instrument: bool) -> dict[str, str]:
    env = os.environ | {names.VARIABLE: channel}
    if not instrument:
        return env
    from shmtrace.hooks.startup import environment

    return environment(env)


def _note_ending(session: Session, pid: int, returncode: int) -> None:
    """We are the command's parent, so we know its status on any kernel."""
    roster = session.drainer.roster
    roster.scan(deaths=True)
    roster.settle()
    own = [
        serial for serial, facts in roster.processes.items() if facts.get("pid") == pid and facts.get("fate") != "left"
    ]
    for serial in own[-1:]:
        roster.tell_process(serial, {"fate": "killed" if returncode < 0 else "exited", "status": abs(returncode)})
    writers = {thread["process"] for thread in roster.threads.values()}
    alive = [facts for serial, facts in roster.processes.items() if "end" not in facts and serial in writers]
    if alive:
        named = ", ".join(f"{facts['name']} (pid {facts['pid']})" for facts in alive[:_SURVIVORS_NAMED])
        count, more = counted(len(alive), "process", "processes"), " and more" * (len(alive) > _SURVIVORS_NAMED)
        session.drainer.note(f"{count} outlived the command, and went unrecorded from then on: {named}{more}.")


def _record(child: Child, options: Options, words: list[str], instrument: bool) -> None:
    try:
        with _ranks.claiming(options):
            session = start.begin(options, carry_on=False)
    except NoSharedMemory as error:
        say(f"running the command untraced: {error}")
        _start(child, words, dict(os.environ))
        return
    with session:
        session.say = say
        say(f"recording channel {options.channel} to {shown(session.out)}{session.remark()}")
        try:
            pid = _start(child, words, _environment(options.channel, instrument))
        except _Failure:
            session.abandon()
            raise
        session.record(child.has_exited)
        if child.has_exited():
            _note_ending(session, pid, child.wait())
        _ranks.unlabel_launcher(session, pid)
        try:
            remark = _ranks.make_way(session)
            session.finish()
        except Error:
            child.wait()
            raise
    child.wait()  # after `shmtrace stop` it runs on
    with contextlib.suppress(Error):  # and so kept the channel's control in use when the session closed
        Channel(options.channel, options.uid).close()
    with contextlib.suppress(OSError):  # a closed stderr does not change the command's status
        report_on(session.out, sys.stderr)
        say(f"saved {shown(session.out)}{remark}")


@click.command("run", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@recording_options
@click.option("--level", type=LEVEL, default=1, show_default=True, help="0 waits for `shmtrace level`.")
@click.option("--instrument/--no-instrument", default=True, help="Trace pools, executors and data loaders unasked.")
@channel_options(default="a private one")
@click.argument("cmd", nargs=-1, required=True, type=click.UNPROCESSED)
def command(cmd: tuple[str, ...], channel: str | None, instrument: bool, **given: Any) -> None:
    """Record a command and its descendants, then print the report.

    CMD may also be `script.py` or `-m module`. It keeps its stdin, stdout, signals and exit status; the statuses 125
    to 127 are shmtrace's own failures.
    """
    words, child = _program(cmd), Child()
    try:
        channel = channel or f"run{names.PRIVATE_MARK}{os.urandom(4).hex()}"
        _record(child, to_options("run", channel, given, rank=_support.rank()), words, instrument)
        returncode = child.wait()
    except (Error, OSError) as error:
        raise _Failure(str(error), _OWN_FAILURE) from None
    finally:
        child.dismiss_witness()
    exit_like(returncode)
