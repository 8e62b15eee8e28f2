"""The client's side."""

import contextlib
import logging
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from distributed import Client

from shmtrace.channel import names
from shmtrace.collector import recorder
from shmtrace.collector.options import DEFAULT_OUT, category_filter
from shmtrace.dask._scheduler import Coordinator
from shmtrace.dask._worker import Member, tell
from shmtrace.errors import Error
from shmtrace.files import check_writable

if TYPE_CHECKING:
    from shmtrace.trace import Trace

_log = logging.getLogger("shmtrace")


class Recorder(recorder.Recorder):
    """Records every worker host of a Dask cluster: start, stop, collect; or `with`, then collect.

    The keywords are those of `shmtrace.Recorder`, and hold for each host. `out` is a file of the client's.
    """

    __module__ = "shmtrace.dask"

    def __init__(
        self,
        client: Client,
        level: int = 1,
        out: str | os.PathLike[str] | None = None,
        *,
        categories: Iterable[str] | str | None = None,
        buffer: int | str | None = None,
        lossless: bool = False,
        last: float | str | None = None,
        compress: bool = False,
    ) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"the first argument must be a distributed.Client, not {type(client).__name__}")
        if client.asynchronous:
            raise Error("an asynchronous Client cannot record; connect an ordinary one to the same scheduler")
        super().__init__(
            level, out, categories=categories, buffer=buffer, lossless=lossless, last=last, compress=compress
        )
        self._client: Any = client
        self._id, self._level = os.urandom(4).hex(), names.check_level(level)

    def start(self) -> None:
        """Returns once every worker is being recorded. Those that join later are recorded too."""
        with self._call("start", recorder._NEW), self._talking():
            if self._options.out:
                check_writable(self._options.out)
            self._client.register_plugin(Coordinator(self._id, self._client.id, self._level, self._options.filter))
            self._at_stop.callback(self._forget)
            self._client.register_plugin(Member(self._id, self._options))
            for host, failure in self._ask("failures"):
                raise Error(f"host {host} cannot record: {failure}")
            self._pid, self._state = os.getpid(), recorder._RECORDING

    def set_level(self, level: int, categories: Iterable[str] | str | None = None) -> None:
        """As `shmtrace.set_level`, on every host, and for those that join later."""
        self._check("set_level", recorder._RECORDING)
        level, text = names.check_level(level), category_filter(categories)
        with self._talking():
            self._ask("steer", level=level, categories=text)
            self._tell(None, "steer", level, text)

    def snapshot(self) -> "Trace":
        """All that has been recorded so far. This much of a host is kept even if the host is lost afterwards."""
        self._check("snapshot", recorder._RECORDING)
        from shmtrace.trace import load

        with self._talking(), tempfile.TemporaryDirectory(prefix="shmtrace-") as scratch:
            self._tell(self._ask("spokesmen"), "snapshot")
            self._gather(out := os.path.join(scratch, DEFAULT_OUT))
            return load(out)

    def stop(self) -> None:
        """Ends the recording on every host, and returns once their traces are merged and saved."""
        with self._call("stop", recorder._RECORDING), self._at_stop, self._talking():
            scratch = self._at_stop.enter_context(tempfile.TemporaryDirectory(prefix="shmtrace-"))
            self._ask("dismiss")
            self._gather(out := self._options.out or os.path.join(scratch, DEFAULT_OUT))
            self._saved = open(out, "rb")  # noqa: SIM115
            weakref.finalize(self, self._saved.close)
            self._state = recorder._STOPPED

    def _gather(self, out: str) -> None:
        from shmtrace.analysis.clocks import MEASURED, Offset
        from shmtrace.formats.reading import merge_files

        if not (summary := self._ask("summary")):
            raise Error("the scheduler has dropped the recording, because this client lost its connection")
        if not summary["parts"]:
            raise Error(" ".join(["no host has a trace to give.", *(summary["notes"] or ["No worker has joined."])]))
        for note in summary["notes"]:
            _log.warning("shmtrace: %s", note)
        offsets = {host: Offset(ns, MEASURED, error_ns) for host, (ns, error_ns) in summary["offsets"].items()}
        with tempfile.TemporaryDirectory(prefix=".shmtrace-", dir=os.path.dirname(out)) as scratch:
            paths = [self._fetch(part, scratch) for part in summary["parts"]]
            merge_files(paths, out, compress=self._options.compress, offsets=offsets, notes=summary["notes"])

    def _fetch(self, part: str, directory: str) -> str:
        with open(os.path.join(directory, os.path.basename(part)), "wb") as file:
            while piece := self._ask("get", part=part, at=file.tell()):
                file.write(piece)
        return file.name

    def _ask(self, verb: str, **arguments: Any) -> Any:
        return self._client.sync(self._client.scheduler.shmtrace, recording=self._id, verb=verb, **arguments)

    def _tell(self, workers: list[str] | None, verb: str, *arguments: Any) -> None:
        """A worker that cannot be reached is passed over, so that one lost host does not cost the others."""
        answers = self._client.run(tell, self._id, verb, *arguments, workers=workers, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, Exception):
                _log.warning("shmtrace: worker %s was passed over: %s", worker, answer)

    def _forget(self) -> None:
        with contextlib.suppress(Error), self._talking():
            self._ask("forget")

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        if self._client.status != "running":
            raise Error(f"the Client is {self._client.status}; a Recorder needs it connected from start to stop")
        try:
            yield
        except ImportError as error:
            raise Error(f"{error}; install this version of shmtrace on the scheduler and on every worker") from None
        except OSError as error:
            raise Error(f"the cluster's recording failed: {error}") from None
