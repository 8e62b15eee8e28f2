"""The command under `shmtrace run`, which is to get the signals, and give the status, that it would by itself."""

import contextlib
import os
import resource
import signal
import subprocess
from typing import NoReturn

_PASSED_ON = [
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGWINCH,
]
_SPREAD_S = 0.02  # how long a signal to a group may take to reach all its members


class _Witness:
    """A process of our group that does nothing but receive signals.

    A signal sent to the group, as Ctrl-C is, has reached the command already; one sent to us alone has not. They look
    the same to us, so we ask whether the witness got it too.
    """

    def __init__(self) -> None:
        questions, self._questions = os.pipe()
        self._answers, answers = os.pipe()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
        self._pid = os.fork()
        if not self._pid:
            try:
                os.dup2(questions, 0)
                os.dup2(answers, 1)
                os.closerange(2, os.sysconf("SC_OPEN_MAX"))
                while number := os.read(0, 1):
                    os.write(1, b"y" if signal.sigtimedwait(number, _SPREAD_S) else b"n")
            finally:
                os._exit(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(questions)
        os.close(answers)

    def got(self, number: int) -> bool:
        try:
            os.write(self._questions, bytes([number]))
        except BrokenPipeError:
            return False
        return os.read(self._answers, 1) == b"y"

    def dismiss(self) -> None:
        os.close(self._questions)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0)


class Child:
    """Make it before any lock is taken, since it forks."""

    def __init__(self) -> None:
        self._witness = _Witness()
        self._process: subprocess.Popen[bytes] | None = None
        self._received: list[int] = []
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:  # what is ignored here is ignored there
                signal.signal(number, lambda number, _: self._received.append(number))
        signal.signal(signal.SIGCHLD, lambda *_: None)  # ends the collector's sleep

    def start(self, words: list[str], env: dict[str, str]) -> int:
        early, self._received = self._received, []
        self._process = subprocess.Popen(words, env=env, close_fds=False)
        for number in early:
            self._witness.got(number)
            self._process.send_signal(number)
        return self._process.pid

    def has_exited(self) -> bool:
        """Passes signals on too, so it is to be asked often."""
        assert self._process
        while self._received and self._process.poll() is None:
            number = self._received.pop(0)
            if not self._witness.got(number) or os.getpgid(self._process.pid) != os.getpgrp():
                self._process.send_signal(number)
        return self._process.poll() is not None

    def wait(self) -> int:
        """Its exit code, or the negative of the signal that killed it."""
        assert self._process
        while not self.has_exited():
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.05)
        return self._process.returncode

    def dismiss_witness(self) -> None:
        self._witness.dismiss()


def exit_like(returncode: int) -> NoReturn:
    if returncode < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):  # SIGKILL has no handler to reset
            signal.signal(-returncode, signal.SIG_DFL)
        os.kill(os.getpid(), -returncode)
    raise SystemExit(returncode if returncode >= 0 else 128 - returncode)
