"""What the hooks add to a pool: the same program untraced, under `shmtrace run`, at level 0, and under viztracer.

    python benchmarks/hooks.py [--starts 3] [--rounds 40] [--pool Pool] [--tasks empty]

The program times its own `map`, one item a task, whenever it is asked. One copy is started for each variant, and a
round asks each in turn, in a shuffled order, so that a machine's slow spells fall on all alike. A figure is the median
of the ratios to the same round's untraced pass, with its 95% interval. The row "untraced again" shows what noise
remains. CPU is that of the program and its workers; wall time also bears the collector's.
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
SETTLE_SECONDS = 0.02  # for a collector to finish draining before another variant is timed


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
    context, work = multiprocessing.get_context("fork"), millisecond if size else empty
    with context.Pool(WORKERS) if kind == "Pool" else ProcessPoolExecutor(WORKERS, context) as pool:
        for _ in sys.stdin:
            wall, cpu = time.perf_counter(), cpu_seconds()
            results = list(pool.map(work, [size] * count, chunksize=1))
            took = {"wall": time.perf_counter() - wall, "cpu": cpu_seconds() - cpu}
            print(json.dumps({key: seconds / len(results) for key, seconds in took.items()}), flush=True)


def variants():
    run = [sys.executable, "-m", "shmtrace", "run"]
    found = {
        "untraced": [sys.executable],
        "untraced again": [sys.executable],
        "shmtrace, level 0": [*run, "--out", "off.npz", "--level", "0", "--", sys.executable],
        "shmtrace": [*run, "--", sys.executable],
    }
    if importlib.util.find_spec("viztracer"):
        small = ["--quiet", "--tracer_entries", "10000"]  # a short ring: quick to save, and no slower to write
        found["viztracer"] = [sys.executable, "-m", "viztracer", *small, "-o", "viz.json", "--"]
    return found


def check_every_task_was_kept(folder, count):
    import shmtrace

    trace = shmtrace.load(os.path.join(folder, "run.npz"))
    kept = sum(each.count for name, each in trace.stats().items() if name.startswith("task "))
    if kept != count or trace.dropped:
        sys.exit(f"the traced run kept {kept} tasks and dropped {trace.dropped} events")


def spread(ratios):
    """The median, and the order statistics between which the true one lies 95 times in 100."""
    ratios = sorted(ratios)
    outer = max(int(len(ratios) / 2 - 0.98 * len(ratios) ** 0.5), 0)
    return f"{statistics.median(ratios) - 1:+7.1%} ({ratios[outer] - 1:+6.1%} to {ratios[-1 - outer] - 1:+6.1%})"


def one_pass(child):
    print(file=child.stdin, flush=True)
    result = json.loads(child.stdout.readline())
    time.sleep(SETTLE_SECONDS)
    return result


def measure(kind, tasks, starts, rounds, folder):
    size, count = (0, 1000 if kind == "Pool" else 300) if tasks == "empty" else (items_for_a_millisecond(), 100)
    arguments = [os.path.abspath(__file__), "--program", kind, str(size), str(count)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    results, order = {name: [] for name in variants()}, random.Random(0)
    for _ in range(starts):
        children = {
            name: subprocess.Popen([*command, *arguments], cwd=folder, text=True, **pipes)
            for name, command in variants().items()
        }
        for child in children.values():
            one_pass(child)  # its workers start
        for _ in range(rounds):
            for name in order.sample(list(children), len(children)):
                results[name].append(one_pass(children[name]))
        for child in children.values():
            child.communicate()
        check_every_task_was_kept(folder, count * (1 + rounds))
    base = results.pop("untraced")
    wall, cpu = (statistics.median(each[key] for each in base) * 1e6 for key in ("wall", "cpu"))
    print(f"{kind} of {WORKERS}, {tasks} tasks: untraced, {wall:.1f} us of wall time and {cpu:.1f} us of CPU a task")
    for name, runs in results.items():
        ratios = {key: [run[key] / plain[key] for run, plain in zip(runs, base, strict=True)] for key in base[0]}
        print(f"  {name:<18} wall {spread(ratios['wall'])}   CPU {spread(ratios['cpu'])}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--starts", type=int, default=3, help="how often the programs are started afresh")
    parser.add_argument("--rounds", type=int, default=40, help="for each start")
    parser.add_argument("--pool", choices=["Pool", "ProcessPoolExecutor"], action="append")
    parser.add_argument("--tasks", choices=["empty", "1ms"], action="append")
    parser.add_argument("--program", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.program:
        return program(options.program[0], *map(int, options.program[1:]))
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.pool or ["Pool", "ProcessPoolExecutor"]:
            for tasks in options.tasks or ["1ms", "empty"]:
                measure(kind, tasks, options.starts, options.rounds, folder)


if __name__ == "__main__":
    main()
