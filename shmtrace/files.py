"""Output files that appear whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO

from shmtrace.errors import Error

StrPath = str | os.PathLike[str]


def _cannot_write(path: StrPath, error: OSError) -> Error:
    return Error(f"cannot write {os.fspath(path)}: {error.strerror or error}; choose another place, or make room")


def _open_beside(path: StrPath) -> BinaryIO:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error(f"cannot write {os.fspath(path)}: it is not a regular file; name a file")
    return open(os.path.join(os.path.dirname(os.path.realpath(path)), f".shmtrace-{os.urandom(6).hex()}.tmp"), "x+b")


def check_writable(path: StrPath) -> None:
    """Raise now if `replacing(path)` is bound to fail."""
    try:
        with _open_beside(path) as file:
            os.unlink(file.name)
    except OSError as error:
        raise _cannot_write(path, error) from None


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the name `path` when the block ends well. An older file of that name stays until then."""
    try:
        file = _open_beside(path)
        try:
            with file:
                yield file
            os.replace(file.name, os.path.realpath(path))
        except BaseException:
            os.unlink(file.name)
            raise
    except OSError as error:
        raise _cannot_write(path, error) from None
