"""A whole terminal, borrowed: lines are drawn on it and keys are read from it. It is given back however that ends."""

import contextlib
import os
import re
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterable
from types import FrameType
from typing import Self

from rich.console import Console, Group
from rich.control import Control
from rich.screen import Screen as WholeScreen
from rich.text import Text

_KEY = re.compile(r"\x1b[\[O][0-9;]*.|.", re.DOTALL)
_NAMED = {"A": "up", "B": "down", "5~": "page up", "6~": "page down", "H": "home", "1~": "home"}
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def is_possible() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown", "")


class Screen:
    def __init__(self) -> None:
        self._console = Console(force_terminal=True)
        self._keyboard = [0] if os.isatty(0) else []
        self._borrowed, self._handlers = contextlib.ExitStack(), contextlib.ExitStack()

    def __enter__(self) -> Self:
        # A signal only wakes `wait`, so none can cut short the drawing, or the giving back.
        self._signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._handlers.callback(os.close, self._signals)
        self._handlers.callback(os.close, wake)
        self._handlers.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wake))
        for number in (*_ENDING, signal.SIGWINCH, signal.SIGTSTP):
            self._handlers.callback(signal.signal, number, signal.signal(number, _ignore))
        self._borrow()
        return self

    def __exit__(self, *_: object) -> None:
        with self._handlers, contextlib.suppress(OSError, termios.error):  # the terminal may have gone
            self._borrowed.close()

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
        return columns or 80, rows or 24

    def draw(self, lines: Iterable[tuple[str, str]]) -> None:
        self._console.size, encoding = self.size, self._console.encoding
        texts = [
            Text(text.encode(encoding, "backslashreplace").decode(encoding), style, no_wrap=True, overflow="crop")
            for text, style in lines
        ]
        with self._console:
            self._console.control(Control.home())
            self._console.print(WholeScreen(Group(*texts)), end="")

    def wait(self, seconds: float) -> list[str]:
        """The keys pressed, as soon as there are any or the screen must be drawn again. To be told to end is `q`."""
        ready, _, _ = select.select([self._signals, *self._keyboard], [], [], max(seconds, 0))
        if self._signals in ready:
            numbers = set(os.read(self._signals, 256))
            if numbers.intersection(_ENDING):
                return ["q"]
            if signal.SIGTSTP in numbers:
                self._borrowed.close()
                os.kill(os.getpid(), signal.SIGSTOP)
                self._borrow()
        elif ready:
            typed = os.read(0, 256).decode(errors="ignore")
            return [_NAMED.get(key[2:], key) for key in _KEY.findall(typed)] if typed else ["q"]
        return []

    def _borrow(self) -> None:
        for fd in self._keyboard:
            self._borrowed.callback(termios.tcsetattr, fd, termios.TCSAFLUSH, termios.tcgetattr(fd))
            tty.setcbreak(fd)
        self._borrowed.enter_context(self._console.screen())


def _ignore(number: int, frame: FrameType | None) -> None:
    pass
