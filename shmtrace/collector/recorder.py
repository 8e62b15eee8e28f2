"""Recording from within the program."""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO, Self

from shmtrace.channel import names, own
from shmtrace.channel.control import Channel, user_id
from shmtrace.collector import client
from shmtrace.collector.detached import CollectorDied, Detached
from shmtrace.collector.options import DEFAULT_OUT, Options, buffer_size, category_filter, output_path, period
from shmtrace.errors import Error

if TYPE_CHECKING:
    from shmtrace.trace import Trace

_NEW, _RECORDING, _STOPPED, _COLLECTED = "has not been started", "is recording", "has stopped", "has been collected"


class Recorder:
    """Records a channel, with a collector in a process of its own: start, stop, collect; or `with`, then collect.

    The keywords are the options of `shmtrace collect`. With `channel`, this process moves there until it stops.
    """

    def __init__(
        self,
        level: int | None = None,
        out: str | os.PathLike[str] | None = None,
        *,
        channel: str | None = None,
        categories: Iterable[str] | str | None = None,
        buffer: int | str | None = None,
        lossless: bool = False,
        last: float | str | None = None,
        duration: float | str | None = None,
        compress: bool = False,
        user: str | int | None = None,
    ) -> None:
        self._options = Options(
            command="a Recorder",
            channel="" if channel is None else names.check_channel(channel),
            uid=user_id(user),
            out=None if out is None else output_path(out),
            level=None if level is None else names.check_level(level),
            filter=category_filter(categories),
            buffer=None if buffer is None else buffer_size(buffer),
            lossless=bool(lossless),
            last_ns=None if last is None else period(last),
            duration_ns=None if duration is None else period(duration),
            compress=bool(compress),
        )
        self._state = _NEW
        self._failure: BaseException | None = None
        self._pid = 0
        self._at_stop = contextlib.ExitStack()
        self._collector: Detached
        self._saved: BinaryIO

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._state == _RECORDING and self._pid == os.getpid() and not self._failure:
            self.stop()

    def start(self) -> None:
        """Returns once the channel is being recorded. Raises Busy if it already was."""
        with self._call("start", _NEW):
            options, scratch = replace(self._options, channel=self._options.channel or own.current()), None
            if not options.out:
                scratch = tempfile.mkdtemp(prefix="shmtrace-")
                self._at_stop.callback(shutil.rmtree, scratch, ignore_errors=True)
                options = replace(options, out=os.path.join(scratch, DEFAULT_OUT))
            self._collector = Detached.record(options, tied=True, scratch=scratch)
            self._at_stop.callback(weakref.finalize(self, self._collector.close))
            if self._options.channel:
                self._at_stop.callback(weakref.finalize(self, own.visit(options.channel)))
            self._options, self._pid, self._state = options, os.getpid(), _RECORDING

    def snapshot(self) -> "Trace":
        """All that has been recorded so far, with open spans as unfinished. Recording goes on."""
        self._check("snapshot", _RECORDING)
        from shmtrace.collector.finish import finish_in_memory
        from shmtrace.trace import Trace

        with Channel(self._options.channel, self._options.uid) as channel:
            if channel.state().generation != self._collector.begun["generation"]:
                raise Error("the recording has ended; call stop() and collect()")
            with client.fresh_spool(channel) as spool:
                return Trace(finish_in_memory(spool, spool.view()[0]))

    def stop(self) -> None:
        """Ends the recording, and returns once it is saved."""
        with self._call("stop", _RECORDING), self._at_stop:
            begun = self._collector.begun
            self._collector.tell_to_stop()
            with contextlib.suppress(Error), Channel(self._options.channel, self._options.uid) as channel:
                channel.control.ask_to_stop(begun["generation"])  # this wakes it at once
            try:
                self._collector.answer()
            except CollectorDied:
                if os.path.exists(begun["spool"]):
                    Detached.recover(begun["spool"])
            # Held open and not read yet: reading takes numpy, which a program that only saves need never load.
            self._saved = open(begun["out"], "rb")  # noqa: SIM115
            weakref.finalize(self, self._saved.close)
            self._state = _STOPPED

    def collect(self) -> "Trace":
        """The trace, after stop."""
        with self._call("collect", _STOPPED), self._saved:
            from shmtrace.trace import load

            trace = load(f"/proc/self/fd/{self._saved.fileno()}")
            self._state = _COLLECTED
            return trace

    def _check(self, method: str, needed: str) -> None:
        if self._failure:
            raise Error(
                f"cannot {method}: an earlier call failed: {str(self._failure) or repr(self._failure)}"
            ) from self._failure
        if self._state != needed:
            raise Error(f"cannot {method}: the Recorder {self._state}; the order is start, stop, collect")
        if method == "stop" and self._pid != os.getpid():
            raise Error(f"cannot stop: the Recorder belongs to process {self._pid}, which started it")

    @contextlib.contextmanager
    def _call(self, method: str, needed: str) -> Iterator[None]:
        self._check(method, needed)
        try:
            yield
        except BaseException as error:
            self._failure = error
            self._at_stop.close()
            raise
