"""The workers start again for each epoch, and are slow to. With --fixed, they persist."""

import sys
import time

from torch.utils.data import DataLoader


def open_archive(worker):
    time.sleep(0.3)


if __name__ == "__main__":
    persist = "--fixed" in sys.argv
    loader = DataLoader(range(40), batch_size=4, num_workers=2, worker_init_fn=open_archive, persistent_workers=persist)
    for _epoch in range(6):
        for _batch in loader:
            time.sleep(0.03)  # the training step
