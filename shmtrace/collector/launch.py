"""Starting a collector as nobody's child, in a session of its own and untraced."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence


def launch(module: str, arguments: list[str], pass_fds: Sequence[int] = ()) -> subprocess.CompletedProcess[bytes]:
    """Runs the module's `main`, and returns when that has ended or has called `let_starter_go`."""
    count = 1 + len(arguments)
    code = f"import sys; sys.path += sys.argv[{count}:]; from {module} import main; main(*sys.argv[1:{count}])"
    return subprocess.run(
        [sys.executable, "-P", "-c", code, *arguments, *map(os.path.abspath, sys.path)],
        env=os.environ | {"SHMTRACE_DISABLE": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        pass_fds=pass_fds,
        start_new_session=True,
    )


def last_words(started: subprocess.CompletedProcess[bytes]) -> str:
    return started.stderr.decode(errors="replace").strip().rpartition("\n")[2]


def detach() -> None:
    if os.fork():
        os._exit(0)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def let_starter_go() -> None:
    """Its starter reads stdout and stderr to their end. Stdin is /dev/null."""
    for output in (1, 2):
        os.dup2(0, output)
