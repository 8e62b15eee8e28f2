"""Writers whose every event follows from its number, and a board, outside shmtrace, of how far each has got.

A thread writes event 0, 1, 2 and so on, in periods of 32. Its place in the period says what an event is.
"""

import collections
import contextlib
import copy
import mmap
import os
import struct
import sys
import threading
import time
import traceback

import shmtrace

PERIOD = 32
MOST_PERIODS = 2048
NESTED = 18  # the first so many are plain spans, each inside the last: more than a thread's table holds
WITH_ARGUMENTS, INSTANT, ACTIVITY, LATE, COUNTER, HANDED, HANDED_WITH_ARGUMENTS, WITH_TEXT = range(NESTED, NESTED + 8)
RARE = PERIOD - 1  # has one of enough names to fill a small buffer's table
ENDED_ELSEWHERE = (ACTIVITY, HANDED, HANDED_WITH_ARGUMENTS)
ENDING, ENDED = 1, 2  # before and after the call that ends one of those

NAMES, RARE_NAMES, TEXTS = 61, 4001, 997
_NAMES = [f"n{number}" for number in range(NAMES)]
_LETTER = struct.Struct("QII")


def rare_number(row, number):
    return (row * 131 + number) % RARE_NAMES


def text_of(number):
    """Up to 3 KiB, which is more than the small ring of a small buffer holds."""
    number %= TEXTS
    return f"<{number}é>" * (400 if number % 23 == 0 else number % 9)


class Board:
    """Shared with forks. Each thread has a row."""

    def __init__(self, rows):
        self.begun = memoryview(mmap.mmap(-1, 8 * rows)).cast("q")  # events whose beginning call has returned
        self.lived = mmap.mmap(-1, rows)  # to the end of its sequence
        self.endings = mmap.mmap(-1, rows * MOST_PERIODS * len(ENDED_ELSEWHERE))
        self.pids = []  # of each row that has been given out
        self.letters, self.letterbox = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)  # activities for any process to end

    def close(self):
        os.close(self.letters)
        os.close(self.letterbox)

    def now(self):
        """A copy that shows nothing as done that is not."""
        still = copy.copy(self)
        still.lived = self.lived[:]
        still.begun = self.begun.tolist()
        still.endings = self.endings[: self.ending(len(self.pids), ACTIVITY)]
        return still

    @staticmethod
    def ending(row, number):
        return (row * MOST_PERIODS + number // PERIOD) * len(ENDED_ELSEWHERE) + ENDED_ELSEWHERE.index(number % PERIOD)


def _end_elsewhere(board, row, number, end):
    board.endings[board.ending(row, number)] = ENDING
    end()
    board.endings[board.ending(row, number)] = ENDED


def _end_activity(board, activity, row, number):
    _end_elsewhere(board, row, number, lambda: shmtrace.activity_end(activity, again=number))


def _swap_activities(board, *own):
    with contextlib.suppress(BlockingIOError):
        for letter in _LETTER.iter_unpack(os.read(board.letters, 2 * _LETTER.size)):
            _end_activity(board, *letter)
    try:
        os.write(board.letterbox, _LETTER.pack(*own))
    except BlockingIOError:
        _end_activity(board, *own)


def _end_handed(board, handed, leave):
    with contextlib.suppress(IndexError):
        while len(handed) > leave:
            _end_elsewhere(board, *handed.popleft())


def _nest(begun, row, number):
    with shmtrace.span(_NAMES[number % NAMES]):
        begun[row] = number + 1
        if number % PERIOD < NESTED - 1:
            _nest(begun, row, number + 1)


def _write_period(board, row, first, handed):
    begun = board.begun
    _nest(begun, row, first)
    for number in range(first + NESTED, first + PERIOD):
        place, name = number % PERIOD, _NAMES[number % NAMES]
        if place == INSTANT:
            shmtrace.instant(name, number=number)
            begun[row] = number + 1
        elif place == COUNTER:
            shmtrace.counter(name, number)
            begun[row] = number + 1
        elif place == ACTIVITY:
            activity = shmtrace.activity_start(name, number=number)
            begun[row] = number + 1
            _swap_activities(board, activity, row, number)
        elif place in ENDED_ELSEWHERE:
            span = (shmtrace.span(name) if place == HANDED else shmtrace.span(name, number=number)).__enter__()
            begun[row] = number + 1
            handed.append((row, number, span.end))
            _end_handed(board, handed, leave=3)
        elif place in (WITH_ARGUMENTS, WITH_TEXT):
            more = {"text": text_of(number)} if place == WITH_TEXT else {"half": number / 2}
            with shmtrace.span(name, number=number, **more):
                begun[row] = number + 1
        else:
            with shmtrace.span(f"rare{rare_number(row, number)}" if place == RARE else name) as span:
                begun[row] = number + 1
                if place == LATE:
                    span.set(again=number)


def _write(board, row, periods, pause, handed):
    shmtrace.set_thread_name(f"w{row}")
    for period in range(periods):
        _write_period(board, row, period * PERIOD, handed)
        if pause:
            time.sleep(pause)
    board.lived[row] = 1


def _fail(*_):
    traceback.print_exc()
    sys.stderr.flush()
    os._exit(1)


def write(board, rows, periods, pause=0.0):
    """The first row on this thread, and each other on one of its own. Later ones end sooner, and leave spans open."""
    handed = collections.deque()
    threads = [
        threading.Thread(target=_write, args=(board, row, max(1, periods // (1 + order)), pause, handed))
        for order, row in enumerate(rows[1:])
    ]
    for thread in threads:
        thread.start()
    _write(board, rows[0], periods, pause, handed)
    for thread in threads:
        thread.join()
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):  # it gives up its slot after Python has done
            time.sleep(0.001)
    _end_handed(board, handed, leave=0)


def fork_writer(board, threads, periods, pause=0.0):
    """Gives its pid and its rows."""
    rows = range(len(board.pids), len(board.pids) + threads)
    if pid := os.fork():
        board.pids += [pid] * threads
        return pid, rows
    threading.excepthook = _fail
    try:
        write(board, rows, periods, pause)
    except BaseException:
        _fail()
    os._exit(0)
