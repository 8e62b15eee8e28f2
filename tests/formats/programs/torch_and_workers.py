"""Records torch.json, PyTorch's trace of this process, and run.npz, ours of its data loader's workers."""

import multiprocessing
import time

import torch

import shmtrace

SAMPLES, MARGIN_S = 4, 0.02
context = multiprocessing.get_context("fork")
allowed = [context.Event() for _ in range(SAMPLES)]


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        allowed[index].wait()
        with shmtrace.span("sample", index=index):
            return torch.ones(8, 8)


loader = torch.utils.data.DataLoader(Samples(), batch_size=None, num_workers=2, multiprocessing_context=context)
with shmtrace.Recorder(out="run.npz"), shmtrace.span("epoch"):
    batches = iter(loader)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for permission in allowed:
            with torch.profiler.record_function("wait"):
                time.sleep(MARGIN_S)
                permission.set()
                batch = next(batches)
                time.sleep(MARGIN_S)
            batch @ batch
profile.export_chrome_trace("torch.json")
