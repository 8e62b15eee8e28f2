"""One collector at work on a recording: from its first sweep until the trace is saved."""

import contextlib
import os
import resource
import time
from collections.abc import Callable
from typing import Self

from shmtrace._native import reader
from shmtrace.channel import buffers
from shmtrace.collector.drainer import Drainer
from shmtrace.collector.post import Post
from shmtrace.collector.spool import SUFFIX, HeldSpool, Manifest
from shmtrace.errors import Error

_IDLE_MS, _BUSY_MS = 50, 10  # the longest sleeps; writers that fill rings cut them short
_RETRY_S = 0.2
_CHECK_S = 0.5
_UNLINKED = (
    "The recording's shared memory was removed from /dev/shm while it ran (systemd's RemoveIPC does that at logout). "
    "Processes that were writing by then were recorded to the end; later recordings reach them only if they restart."
)


def save(spool: HeldSpool, out: str) -> None:
    """Finishes a spool as the file `out`."""
    from shmtrace.collector.finish import finish_to_file

    try:
        finish_to_file(spool, out)
    except Error as error:
        raise Error(f"{error}; the recording is kept, and {recover_command(spool)} finishes it") from None


def recover_command(spool: HeldSpool) -> str:
    return f"`shmtrace recover {spool.path.removesuffix(SUFFIX)}`"


class Session:
    def __init__(
        self, post: Post, buffer: reader.Buffer, buffer_path: str, spool: HeldSpool, manifest: Manifest, out: str
    ) -> None:
        self.post, self.buffer, self.spool, self.manifest, self.out = post, buffer, spool, manifest, out
        self.drainer = Drainer(buffer, spool, manifest, post)
        self.lossless = False
        self.carries_on = False  # from a collector that died
        self.say: Callable[[str], None] = lambda message: None
        self._buffer_path = buffer_path
        self._stuck = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.drainer.roster.close()
        self.buffer.close()
        self.spool.close()
        self.post.close()

    def record(self, is_over: Callable[[], bool], duration_ns: int | None = None) -> None:
        """Drains until `is_over`, which is asked at least every 50 ms and after a signal, or until told to stop."""
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a pidfd for each process
        deadline = time.monotonic() + duration_ns / 1e9 if duration_ns else float("inf")
        check_due = 0.0
        while True:
            self.buffer.arm()
            stop, asked = self.post.requests()
            if stop or is_over() or (now := time.monotonic()) >= deadline:
                return
            if now >= check_due:
                check_due = now + _CHECK_S
                self._check_links()
            try:
                busy = self.drainer.sweep()
                if asked:
                    self.drainer.write_view()
                    self.post.answer()
            except OSError as error:
                self._set_stuck(error)
                time.sleep(_RETRY_S)
                continue
            self._set_stuck(None)
            self.buffer.sleep(int(min(_BUSY_MS if busy else _IDLE_MS, (deadline - now) * 1000 + 1)))

    def end(self) -> None:
        """Writes the last of the recording to the spool, and frees its shared memory."""
        self._check_links()
        self.post.shut_gate()
        try:
            self.drainer.write_end()
        except OSError as error:
            raise self._failed(
                Error(
                    f"cannot write {self.spool.path}: {error.strerror}; "
                    f"make room, then run {recover_command(self.spool)}"
                )
            ) from None
        finally:
            self.buffer.set_lossless(False)
        self._release()

    def finish(self) -> None:
        """Ends the recording and saves the trace. After a failure, what was recorded can still be recovered."""
        self.end()
        try:
            save(self.spool, self.out)
        except Error as error:
            raise self._failed(error) from None
        self.spool.remove()
        self.post.describe({"saved": True})

    def abandon(self) -> None:
        """Ends a recording that has recorded nothing, and leaves nothing of it."""
        self.post.shut_gate()
        self._release()
        self.spool.remove()

    def _release(self) -> None:
        self.post.end()
        buffers.unlink(self._buffer_path)
        self.buffer.retire()

    def _failed(self, error: Error) -> Error:
        self.post.describe({"error": str(error)})
        return error

    def _tell(self, sentence: str) -> None:
        if self.drainer.note(sentence):
            self.say(sentence)

    def _check_links(self) -> None:
        if self.post.replace_unlinked() or not self.buffer.is_linked():
            self.drainer.note(_UNLINKED)

    def _set_stuck(self, error: OSError | None) -> None:
        if self._stuck == bool(error):
            return
        self._stuck = bool(error)
        self.buffer.set_lossless(self.lossless and not error)  # writers do not wait on a full disk
        self.post.describe({"stuck": error and f"cannot write {self.spool.path}: {error.strerror}"})
        if error:
            place = os.path.dirname(self.spool.path)
            with contextlib.suppress(OSError):  # stderr may be on that disk too
                self._tell(
                    f"Writing to {place} failed ({error.strerror}); "
                    "what the buffer could not hold meanwhile is counted as dropped."
                )
