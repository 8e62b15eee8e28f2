"""A progress bar for long work."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

PROGRESS_AFTER_S = 0.5


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Appears only on a terminal, and only once the work has proved long."""
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
    task, due = bar.add_task(label), time.monotonic() + PROGRESS_AFTER_S

    with contextlib.ExitStack() as stack:

        def update(done: int, total: int) -> None:
            nonlocal due
            if time.monotonic() >= due and sys.stderr.isatty():
                bar.update(task, completed=done, total=total, refresh=bar.live.is_started)
                if not bar.live.is_started:
                    stack.enter_context(bar)
                due = time.monotonic() + 0.1

        yield update
