"""Sample 13 takes half a second to load, and the rest a millisecond."""

import time

from torch.utils.data import DataLoader, Dataset


class Pictures(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        time.sleep(0.5 if index == 13 else 0.001)
        return index


if __name__ == "__main__":
    for _batch in DataLoader(Pictures(), batch_size=4, num_workers=2):
        time.sleep(0.02)  # the training step
