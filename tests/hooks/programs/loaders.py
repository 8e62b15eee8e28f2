"""Uses a DataLoader in many ways, in one program, since torch is slow to import. Prints what each gave, as JSON."""

import json
import os
import signal
import sys
import time
import traceback

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info


class Samples(Dataset):
    def __init__(self, mishap=None):
        self.mishap = mishap

    def __len__(self):
        return 24

    def __getitem__(self, index):
        if index == 13 and self.mishap:
            self.mishap()
        worker = get_worker_info()
        return index, -1 if worker is None else worker.id, os.getpid()


class Stream(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return ((index, worker.id, os.getpid()) for index in range(8 + 8 * worker.id))


def slow():
    time.sleep(1)


def fail():
    raise ValueError("bad sample")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def slow_start(_):
    time.sleep(1)


def consume(dataset, epochs=1, step=lambda _: None, **options):
    loader, taken = DataLoader(dataset, **{"batch_size": 4, "num_workers": 2, "collate_fn": list} | options), []
    try:
        for epoch in range(epochs):
            for number, batch in enumerate(loader):
                taken.append({"epoch": epoch, "step": number, "samples": [each[0] for each in batch]})
                taken[-1] |= {"worker": batch[0][1], "pid": batch[0][2]}
                step(number)
    except Exception:
        taken.append({"error": traceback.format_exc()})
    return taken


def numbered_step(number):
    import shmtrace

    with shmtrace.step(100 + number):
        pass


WAYS = {
    "shuffled": lambda: consume(Samples(), 2, shuffle=True),
    "persistent": lambda: consume(Samples(), 3, shuffle=True, persistent_workers=True),
    "no workers": lambda: consume(Samples(), 2, num_workers=0),
    "out of order": lambda: consume(Samples(slow), in_order=False),
    "iterable": lambda: consume(Stream()),
    "spawned": lambda: consume(Samples(), num_workers=1, multiprocessing_context="spawn"),
    "slow sample": lambda: consume(Samples(slow)),
    "numbered steps": lambda: consume(Samples(slow), step=numbered_step),
    "slow start": lambda: consume(Samples(), worker_init_fn=slow_start),
    "healthy": lambda: consume(Samples(), step=lambda _: time.sleep(0.3)),
    # One worker, since torch raises from another line for a batch that came ahead of its turn.
    "failing": lambda: consume(Samples(fail), num_workers=1),
    "killed": lambda: consume(Samples(die), num_workers=1),
}

if __name__ == "__main__":
    results = {}
    for way in sys.argv[1:] or WAYS:
        torch.manual_seed(0)
        results[way] = WAYS[way]()
    print(json.dumps(results))
