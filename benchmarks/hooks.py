"""What the hooks add to a pool: the same program untraced, under `shmtrace run`, at level 0, and under viztracer.

    python benchmarks/hooks.py [--rounds 5] [--pool Pool] [--tasks empty]

The program times its own `map`, one item a task, after its workers have started. Each round runs every variant once,
in a shuffled order; a figure is the median over the rounds of the ratio to that round's untraced run, with the
quartiles. The row "untraced again" shows how much of a difference is noise. CPU is that of the program and its workers
during the same `map`; wall time also bears the collector's.
"""

import argparse
import importlib.util
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

WORKERS = 2
PASSES = 5


def empty(item):
    return item


def millisecond(item):
    """Computes in C for a millisecond, so that a tracer of every call has no more to record than ours has."""
    return sum(range(item))


def items_for_a_millisecond():
    def once():
        start = time.perf_counter()
        millisecond(100_000)
        return time.perf_counter() - start

    return int(100 / min(once() for _ in range(50)))


def cpu_seconds():
    """Of this process and its workers. The clock of another process's CPU time has this number on Linux."""
    clocks = [(~child.pid << 3) | 2 for child in multiprocessing.active_children()]
    return time.process_time() + sum(map(time.clock_gettime, clocks))


def program(kind, size, count):
    context, work, passes = multiprocessing.get_context("fork"), millisecond if size else empty, []
    with context.Pool(WORKERS) if kind == "Pool" else ProcessPoolExecutor(WORKERS, context) as pool:
        for _ in range(1 + PASSES):
            wall, cpu = time.perf_counter(), cpu_seconds()
            results = list(pool.map(work, [size] * count, chunksize=1))
            passes.append({"wall": time.perf_counter() - wall, "cpu": cpu_seconds() - cpu})
            assert len(results) == count
    print(json.dumps({key: statistics.median(each[key] for each in passes[1:]) / count for key in ("wall", "cpu")}))


def variants(folder):
    run = [sys.executable, "-m", "shmtrace", "run", "--out", os.path.join(folder, "run.npz")]
    found = {
        "untraced": [sys.executable],
        "untraced again": [sys.executable],
        "shmtrace, level 0": [*run, "--level", "0", "--", sys.executable],
        "shmtrace": [*run, "--", sys.executable],
    }
    if importlib.util.find_spec("viztracer"):
        small = ["--quiet", "--tracer_entries", "10000"]  # a short ring: quick to save, and no slower to write
        found["viztracer"] = [sys.executable, "-m", "viztracer", *small, "-o", os.path.join(folder, "viz.json"), "--"]
    return found


def check_every_task_was_kept(folder, count):
    import shmtrace

    trace = shmtrace.load(os.path.join(folder, "run.npz"))
    kept = sum(each.count for name, each in trace.stats().items() if name.startswith("task "))
    if kept != count * (1 + PASSES) or trace.dropped:
        sys.exit(f"the traced run kept {kept} tasks and dropped {trace.dropped} events")


def spread(ratios):
    low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
    return f"{middle - 1:+7.1%} ({low - 1:+6.1%} to {high - 1:+6.1%})"


def measure(kind, tasks, rounds, folder):
    size, count = (0, 3000 if kind == "Pool" else 1000) if tasks == "empty" else (items_for_a_millisecond(), 200)
    commands = variants(folder)
    results = {name: [] for name in commands}
    for number in range(rounds):
        for name in random.Random(number).sample(list(commands), len(commands)):
            command = [*commands[name], os.path.abspath(__file__), "--program", kind, str(size), str(count)]
            output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
            results[name].append(json.loads(output.splitlines()[0]))
            if name == "shmtrace":
                check_every_task_was_kept(folder, count)
    base = results.pop("untraced")
    wall, cpu = (statistics.median(each[key] for each in base) * 1e6 for key in ("wall", "cpu"))
    print(f"{kind} of {WORKERS}, {tasks} tasks: untraced, {wall:.1f} us of wall time and {cpu:.1f} us of CPU a task")
    for name, runs in results.items():
        ratios = {key: [run[key] / plain[key] for run, plain in zip(runs, base, strict=True)] for key in base[0]}
        print(f"  {name:<18} wall {spread(ratios['wall'])}   CPU {spread(ratios['cpu'])}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9, help="at least 2")
    parser.add_argument("--pool", choices=["Pool", "ProcessPoolExecutor"], action="append")
    parser.add_argument("--tasks", choices=["empty", "1ms"], action="append")
    parser.add_argument("--program", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.program:
        return program(options.program[0], *map(int, options.program[1:]))
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.pool or ["Pool", "ProcessPoolExecutor"]:
            for tasks in options.tasks or ["1ms", "empty"]:
                measure(kind, tasks, max(options.rounds, 2), folder)


if __name__ == "__main__":
    main()
