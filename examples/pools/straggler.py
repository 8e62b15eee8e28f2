"""One file is far larger than the rest, and comes last. With --fixed, the largest go first."""

import sys
import time
from multiprocessing import Pool


def convert(megabytes):
    time.sleep(megabytes / 100)
    return megabytes


if __name__ == "__main__":
    sizes = [5] * 72 + [150]
    if "--fixed" in sys.argv:
        sizes.sort(reverse=True)
    with Pool(4) as pool:
        print(sum(pool.imap_unordered(convert, sizes)))
