"""Records run.npz: nesting, overlap, tasks, steps, a counter, flows to a process that dies, and the given names."""

import asyncio
import multiprocessing
import os
import signal
import sys

import shmtrace


def serve(pipe):
    with shmtrace.span("serve"):
        pipe.send("ready")
        first, second = pipe.recv()
        with shmtrace.span("run"):
            shmtrace.flow_in(first)
        shmtrace.flow_in(second)
        os.kill(os.getpid(), signal.SIGKILL)


async def task():
    with shmtrace.span("task"), shmtrace.span("await"):
        await asyncio.sleep(0.001)


async def tasks():
    await asyncio.gather(*(task() for _ in range(5)))


def main():
    for number in range(3):
        with shmtrace.step(number), shmtrace.span("forward", rows=number):
            shmtrace.counter("queue depth", number)
    with shmtrace.span("early") as early, shmtrace.span("late"):
        early.end()
    for name in sys.argv[1:]:
        with shmtrace.span(name):
            pass
    asyncio.run(tasks())

    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.get_context("spawn").Process(target=serve, args=[theirs])
    worker.start()
    ours.recv()
    with shmtrace.span("submit"):
        tokens = shmtrace.flow_out(), shmtrace.flow_out()
    ours.send(tokens)
    worker.join()


if __name__ == "__main__":
    with shmtrace.Recorder(out="run.npz"):
        main()
