"""Files of checksummed frames, which can be read up to a torn end.

A frame is a header, facts in JSON, the ring tails that may move now that it is written, and packed records.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

Facts = dict[str, Any]

_MAGIC = b"stf1"
_SIZES = struct.Struct("<4sIIII")  # magic; bytes of facts, tails and records; checksum of the records
_CHECK = struct.Struct("<I")  # checksum of the above, the facts and the tails
_HEADER_SIZE = _SIZES.size + _CHECK.size
_SEARCH_SIZE = 1 << 20


class Frame(NamedTuple):
    facts: Facts
    tails: bytes
    records_at: int
    records_size: int
    records_check: int


def encode(facts: Facts, tails: bytes = b"", records: bytes = b"") -> bytes:
    text = json.dumps(facts, separators=(",", ":")).encode() if facts else b""
    sizes = _SIZES.pack(_MAGIC, len(text), len(tails), len(records), zlib.crc32(records))
    return b"".join([sizes, _CHECK.pack(zlib.crc32(sizes + text + tails)), text, tails, records])


class FrameWriter:
    def __init__(self, directory: int, name: str) -> None:
        self._fd = os.open(name, os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=directory)
        self.size = os.fstat(self._fd).st_size

    def write(self, frame: bytes) -> None:
        """After an OSError the file is as it was, and the frame may be written again."""
        done = 0
        try:
            while done < len(frame):
                done += os.pwrite(self._fd, memoryview(frame)[done:], self.size + done)
        except OSError:
            os.ftruncate(self._fd, self.size)
            raise
        self.size += done

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        os.close(self._fd)


class FrameReader:
    """The frames of an open file, from `start` to `size`. What is damaged is stepped over, and `damaged` says so."""

    def __init__(self, fd: int, size: int | None = None, start: int = 0) -> None:
        self._fd, self._start = fd, start
        self._size = os.fstat(fd).st_size if size is None else size
        self.damaged = False

    def __iter__(self) -> Iterator[Frame]:
        at = self._start
        while at + _HEADER_SIZE <= self._size:
            if frame := self._frame_at(at):
                yield frame
                at = frame.records_at + frame.records_size
            else:
                at = self._next_frame(at + 1)

    def records(self, frame: Frame) -> bytes:
        records = os.pread(self._fd, frame.records_size, frame.records_at)
        if zlib.crc32(records) == frame.records_check:
            return records
        self.damaged = True
        return b""

    def _frame_at(self, at: int) -> Frame | None:
        header = os.pread(self._fd, _HEADER_SIZE, at).ljust(_HEADER_SIZE)
        magic, facts_size, tails_size, records_size, records_check = _SIZES.unpack_from(header)
        records_at = at + _HEADER_SIZE + facts_size + tails_size
        if magic == _MAGIC and records_at + records_size > self._size:
            return None  # a torn end, unless a frame follows. Its tails never moved, so nothing is lost with it
        body = os.pread(self._fd, facts_size + tails_size, at + _HEADER_SIZE) if magic == _MAGIC else b""
        if magic != _MAGIC or header[_SIZES.size :] != _CHECK.pack(zlib.crc32(header[: _SIZES.size] + body)):
            self.damaged = True
            return None
        facts = json.loads(body[:facts_size]) if facts_size else {}
        return Frame(facts, body[facts_size:], records_at, records_size, records_check)

    def _next_frame(self, at: int) -> int:
        while at < self._size:
            found = os.pread(self._fd, _SEARCH_SIZE + len(_MAGIC), at).find(_MAGIC)
            if found >= 0 and self._frame_at(at + found):
                self.damaged = True
                return at + found
            at += found + 1 if found >= 0 else _SEARCH_SIZE
        return self._size
