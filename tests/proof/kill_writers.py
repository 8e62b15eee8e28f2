"""Kills writers at one test point, on its first pass and on later ones. Run it with a build that has the points."""

import ctypes
import json
import os
import signal
import sys
import time
from pathlib import Path

from shmtrace._native import writer
from tests.proof import sequence
from tests.proof.audit import audit
from tests.proof.bench import Bench

BUFFER = 128 << 10
PASSES = [*range(20), 31, 50, 100, 200]


def run_writer(bench, board, threads, periods, draining):
    pid, rows = sequence.fork_writer(board, threads, periods, pause=0.0005 * draining)
    while not (ended := os.waitpid(pid, os.WNOHANG * draining))[0]:
        bench.sweep()
        time.sleep(0.0002)
    bench.sweep()
    assert ended[1] in (0, signal.SIGKILL)
    return bool(ended[1]), rows


def kill_at(point, regions, out):
    """Once with a collector that keeps up, and once with none, so that the buffer fills. Gives the number of kills."""
    die_at, kills = ctypes.CDLL(writer.__file__).die_at, 0
    for draining in (True, False):
        with Bench(os.environ["SHMTRACE_CHANNEL"], out) as bench:
            bench.begin(buffer=BUFFER)
            board = sequence.Board(256)
            for passes in PASSES:
                die_at(point.encode(), ctypes.c_long(passes))
                killed, _ = run_writer(bench, board, 1 + passes % 3 if draining else 3, 4 if draining else 60, draining)
                kills += killed
                if not killed and passes >= 2:
                    break
            die_at(b"", ctypes.c_long(0))
            run_writer(bench, board, 2, 4, draining)  # it inherits whatever the dead have left half done

            memory = bench.memory()
            for part in ("processes", "threads", "large_owners"):
                start, size, count = regions[part]
                owners = [memory[at : at + 4] for at in range(start, start + size * count, size)]
                assert set(owners) == {bytes(4)}, f"some of the {part} were never freed"
            audit(bench.finish(), board.now())
    return kills


if __name__ == "__main__":
    print(kill_at(sys.argv[1], json.loads(sys.argv[2]), Path("run.npz").absolute()))
