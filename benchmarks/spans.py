"""What a span costs, recording and switched off, in shmtrace and in each peer that is installed.

    python benchmarks/spans.py [--rounds 60] [--only shmtrace]

Each tracer has a recording worker and a switched-off one, all on one core. In each round every form runs a batch of a
few milliseconds, in a shuffled order, straight after a batch of time.monotonic_ns() calls. A ratio is the median over
the rounds. Every time includes that of the loop.
"""

import argparse
import contextlib
import json
import os
import platform
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from pathlib import Path

import tracers
from targets import Targets

BATCH_NS = 3e6
CLOCK_CALLS = 10_000
KILLED_AFTER = 100


def work(name, recording):
    """Answers each [statement, count] on stdin with the nanoseconds that one took, and that one clock call took."""
    tracer, replies = getattr(tracers, name)(), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    if recording:
        tracer.start()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    clock, timers = timeit.Timer("clock()", globals={"clock": time.monotonic_ns}), {}
    for statement, count in map(json.loads, sys.stdin):
        if statement not in timers:
            timers[statement] = timeit.Timer(statement, globals=tracer.scope)
        clock_ns = clock.timeit(CLOCK_CALLS) * 1e9 / CLOCK_CALLS
        with tracer.timing():
            began = time.perf_counter_ns()
            tracer.scope.get(statement, timers[statement].timeit)(count)
            span_ns = (time.perf_counter_ns() - began) / count
            if count == KILLED_AFTER:
                os.kill(os.getpid(), signal.SIGKILL)
        print(json.dumps([span_ns, clock_ns]), file=replies)
    if recording:
        tracer.stop()


class Worker:
    def __init__(self, tracer, recording, directory):
        self.tracer, self.directory, self.written = tracer, tempfile.mkdtemp(dir=directory), 0
        self._stack = contextlib.ExitStack()
        env = self._stack.enter_context(tracer.outside(self.directory)) if recording else {}
        self._process = self._start("recording" if recording else "off", env, stdin=subprocess.PIPE)

    def _start(self, role, env, **options):
        words = [sys.executable, Path(__file__).resolve(), "--worker", self.tracer.__name__, role]
        env = os.environ | {"SHMTRACE_CHANNEL": "bench@off", "JAX_PLATFORMS": "cpu"} | env
        with Path(self.directory, "stderr").open("a") as errors:
            return subprocess.Popen(
                words, cwd=self.directory, env=env, text=True, stdout=subprocess.PIPE, stderr=errors, **options
            )

    def time(self, statement, count):
        print(json.dumps([statement, count]), file=self._process.stdin, flush=True)
        self.written += count
        reply = self._process.stdout.readline()
        assert reply or count == KILLED_AFTER, Path(self.directory, "stderr").read_text()
        return reply and json.loads(reply)

    def close(self):
        with self._stack:
            if not self._process.stdin.closed:
                self._process.communicate()

    def kept(self):
        self.close()
        return int(self._start("count", {}).communicate()[0] or sys.exit(Path(self.directory, "stderr").read_text()))


def measure(chosen, rounds, directory):
    """{(tracer, form, recording): [(ns, clock's ns)]}, and {tracer: (written, kept, kept of a killed worker)}"""
    times, counts = defaultdict(list), {}
    with contextlib.ExitStack() as stack:
        cases, recorders = [], []
        for recording in (False, True):
            for tracer in chosen:
                worker = stack.enter_context(contextlib.closing(Worker(tracer, recording, directory)))
                recorders += [worker] * recording
                for form, statement in tracer.forms:
                    warm_ns = min(worker.time(statement, 1000)[0] for _ in range(3))
                    cases.append(
                        ((tracer.label, form, recording), worker, statement, max(200, int(BATCH_NS / warm_ns)))
                    )
        for number in range(rounds):
            random.Random(number).shuffle(cases)
            for key, worker, statement, count in cases:
                times[key].append(worker.time(statement, count))
        for worker in recorders:
            counts[worker.tracer] = [worker.written, worker.kept()]
    for tracer in chosen:
        with contextlib.closing(Worker(tracer, True, directory)) as worker:
            worker.time(tracer.forms[0][1], KILLED_AFTER)
            counts[tracer].append(worker.kept())
    return times, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--only", default="", help="tracers whose name begins with this")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        name, role = options.worker
        return print(getattr(tracers, name).kept()) if role == "count" else work(name, role == "recording")

    chosen = [each for each in tracers.TRACERS if each.label.startswith(options.only)]
    if missing := {each.label for each in chosen if not each.is_installed()}:
        print(f"Not installed: {', '.join(sorted(missing))}")
    chosen = [each for each in chosen if each.label not in missing]
    with tempfile.TemporaryDirectory() as directory:
        times, counts = measure(chosen, options.rounds, directory)

    def ratio(*key):
        return statistics.median(ns / clock_ns for ns, clock_ns in times[key]) if key in times else None

    def cells(*key):
        spans = [ns for ns, _ in times[key]]
        return f"{min(spans):,.1f} | {statistics.median(spans):,.1f} | {ratio(*key):.2f}"

    clocks = [clock_ns for each in times.values() for _, clock_ns in each]
    print(f"Python {platform.python_version()}{sys.abiflags}")
    print(f"time.monotonic_ns(): min {min(clocks):.0f} ns, median {statistics.median(clocks):.0f} ns\n")
    figures = "min ns | median | clock calls"
    print(f"| tracer | form | recording: {figures} | off: {figures} | kept | of {KILLED_AFTER}, killed |")
    print("|---|---|" + "--:|" * 8)
    for tracer in chosen:
        written, kept, of_killed = counts[tracer]
        share = "all" if kept == written else f"{kept:,} of {written:,}"
        for form, _ in tracer.forms:
            on, off = cells(tracer.label, form, True), cells(tracer.label, form, False)
            print(f"| {tracer.label} | {form} | {on} | {off} | {share} | {of_killed} |")

    def times_faster(ours, *theirs):
        return ratio(*theirs, True) and ratio(*theirs, True) / ratio("shmtrace", ours, True)

    print()
    targets = Targets()
    targets.at_most("tracers that did not keep what they wrote", sum(a != b for a, b, _ in counts.values()), 0)
    targets.at_most("a recorded span, in clock calls", ratio("shmtrace", "with span", True), 1.2)
    targets.at_most("a switched-off span, in clock calls", ratio("shmtrace", "with span", False), 0.8)
    targets.at_most("@traced, in clock calls", ratio("shmtrace", "@traced", True), 1.1)
    targets.at_most(
        "a switched-off span from C, median ns",
        statistics.median(ns for ns, _ in times["shmtrace", "from C", False]),
        2,
    )
    for what, ours, theirs, least in (
        ("a span, against TraceAnnotation", "with span", (tracers.Jax.label, "TraceAnnotation"), 5),
        (
            "with an int, against TraceAnnotation",
            "with span, an int",
            (tracers.Jax.label, "TraceAnnotation, an int"),
            4,
        ),
        ("@traced, against viztracer's automatic tracing", "@traced", ("viztracer", "automatic, a call"), 1),
        ("from C, against LTTng-UST", "from C", ("LTTng-UST", "two tracepoints, from C"), 3),
    ):
        targets.at_least(f"{what}, times as fast", times_faster(ours, *theirs), least)
    return targets.exit_status()


if __name__ == "__main__":
    sys.exit(main())
