"""The parent downloads each page before a worker parses it. With --fixed, the workers download too."""

import sys
import time
from multiprocessing import Pool


def download(number):
    time.sleep(0.04)
    return f"page {number}"


def parse(page):
    time.sleep(0.04)
    return len(page)


def download_and_parse(number):
    return parse(download(number))


if __name__ == "__main__":
    with Pool(4) as pool:
        if "--fixed" in sys.argv:
            print(sum(pool.imap(download_and_parse, range(48))))
        else:
            print(sum(pool.imap(parse, map(download, range(48)))))
