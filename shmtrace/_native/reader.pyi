"""Shared memory as the collector and the commands see it. layout.h is the specification."""

from collections.abc import Container
from typing import final

LAYOUT: int
DIRECTORY: str
COUNTER_SOURCE: str  # the kernel's name for the cycle counter, as a clock source
BUFFER_MIN: int
BUFFER_MAX: int

EVENT_FIELDS: str  # of the rows that Pairing.take gives: "name:dtype name:dtype ..."
ARGUMENT_FIELDS: str
FIRST_INLINE: int  # labels from this number on are those that came with the rows
LABEL_SEPARATOR: int  # the byte between an event's category and its name
SPAN: int
START: int  # a start that found no end
INSTANT: int
COUNTER: int
FLOW_OUT: int
FLOW_IN: int
NONE: int
BOOL: int
INT: int
FLOAT: int
TEXT: int
TRACK: int  # no argument, but the text that names the event's track

def buffer_path(channel: str, uid: int, generation: int, /) -> str: ...
def pidfd_open(pid: int, /) -> int:
    """os.pidfd_open, which builds of Python made against an old C library lack."""

@final
class Control:
    def __new__(cls, channel: str, uid: int, create: bool, /) -> Control:
        """OSError with EPERM for a file that is not that user's alone."""
    def close(self) -> None: ...
    def state(self) -> tuple[int, str, int]:
        """The level, the filter ("" for none) and the generation (0 when not recording)."""
    def steer(self, level: int, filter: str | None, /) -> None:
        """A level of -1, or a filter of None, keeps what is set."""
    def begin(self, generation: int, buffer_uid: int, /) -> None:
        """Announce a recording, unless it is announced already."""
    def end(self) -> None: ...
    def hold(self) -> bool:
        """Become the channel's one collector, until close or death."""
    def is_held(self) -> bool:
        """By another."""
    def is_mapped(self) -> bool:
        """By another."""
    def is_linked(self) -> bool: ...
    def unlink_if_unused(self) -> bool: ...
    def holder(self) -> str: ...
    def set_holder(self, text: str, /) -> None: ...
    def failures(self, generation: int, /) -> tuple[list[tuple[int, str, int]], int, int, int]:
        """Who could not attach, as (pid, name, errno); how many more; the events and the ends that they dropped."""
    def ask(self) -> int:
        """Ask the collector for a fresh view. Gives a ticket."""
    def ask_to_stop(self, generation: int, /) -> None: ...
    def requests(self) -> tuple[int, int, int]:
        """The last ticket given, the last one served, and the generation that is asked to stop."""
    def serve(self, ticket: int, /) -> None: ...

@final
class Buffer:
    def __new__(cls, path: str, uid: int, /) -> Buffer: ...
    def close(self) -> None: ...
    def initialize(self, use_counter: bool, seed: int, /) -> None: ...
    def hold(self) -> bool:
        """Show lossless writers that a collector lives, until close or death."""
    def is_held(self) -> bool: ...
    def is_linked(self) -> bool: ...
    def set_lossless(self, lossless: bool, /) -> None: ...
    def capacity(self) -> tuple[int, int, int]:
        """Bytes, processes and threads."""
    def counts(self) -> tuple[int, int, int, int]:
        """A number that moves when processes() or threads() may have changed; one that moves when lost() may have;
        the events dropped by threads with no slot; the dropped ends that lost() had no room to name."""
    def fill(self) -> float: ...
    def clocks(self) -> tuple[int, int]:
        """The recording's clock and CLOCK_MONOTONIC, at one moment."""
    def arm(self) -> None:
        """From now on, a writer that needs the collector cuts the next sleep short."""
    def sleep(self, milliseconds: int, /) -> None: ...
    def retire(self) -> None:
        """Give back the memory that no writer holds, at the end of the recording."""
    def label(self, index: int, /) -> bytes: ...
    def drain(self, ring: int, /) -> tuple[int, bytes, bytes, list[int], int, int, int]:
        """Reads from that ring on, and takes nothing away. Gives the ring to go on from (0 after the last), packed
        records, tails for commit, labels not met before, and how many events, starts and ends, and damaged rings."""
    def commit(self, tails: bytes, replay: bool = False, /) -> None: ...
    def lost(self) -> list[tuple[int, int]]:
        """(cell, id) of the events whose end was dropped."""
    def free_lost(self, cell: int, /) -> None: ...
    def processes(self) -> list[tuple[int, int, int, int, int, int, bool, int, str]]:
        """(slot, serial, pid, parent's pid, rank or -1, pid namespace, asks for sampling, when it attached, name)"""
    def is_alive(self, slot: int, /) -> bool: ...
    def threads(self) -> list[tuple[int, int, int, int, int, str, bool]]:
        """(slot, serial or 0 if it is half freed, first serial, its process's serial, tid, name, has ended)"""
    def open_spans(self, slot: int, /) -> tuple[list[tuple[int, int, int, int, int]], int]:
        """A thread's open plain spans, as (id, start, label, level, lane), and the number of events it has dropped."""
    def free_thread(self, slot: int, /) -> None: ...
    def free_process(self, slot: int, /) -> None: ...

@final
class Pairing:
    def __new__(cls, make_rows: bool, /) -> Pairing: ...
    def feed(self, packed: bytes, /) -> bytes:
        """When making rows, gives back the starts and ends that it had no room for: feed them again after flush."""
    def flush(self) -> int:
        """Makes rows of the starts that still wait, and gives the number of ends that had no start."""
    def row_count(self) -> int: ...
    def take(self) -> tuple[bytes, bytes, list[str], list[bytes]]:
        """The rows so far: events, arguments, their texts and their inline labels."""
    def waiting(self, limit: int = ..., /) -> bytes:
        """The starts and ends that wait, packed."""
    def discard(self, id: int, /) -> None: ...
    def prune(self, serials: Container[int], /) -> set[int]:
        """Of what waited at the last pruning too, forgets ends, and other threads' starts. Gives the serials left."""
