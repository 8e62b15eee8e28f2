"""How fast run.npz is written, how large it is, and how long `shmtrace report` takes on it.

python benchmarks/report.py [--events 10000000]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from made_traces import pieces, run_shmtrace, write


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{'trace':22}{'write, M/s':>14}{'numpy.savez':>13}{'bytes a span':>14}  report, s  median    MB")
    for label, workers, steps, compress in (
        ("1 thread", 1, False, False),
        ("4 workers", 4, False, False),
        ("4 workers, steps", 4, True, False),
        ("4 workers, compressed", 4, False, True),
    ):
        with tempfile.TemporaryDirectory() as directory:
            path, made = Path(directory, "run.npz"), list(pieces(options.events, workers, steps=steps))
            began = time.perf_counter()
            events = write(path, iter(made), compress=compress)
            rate = events / (time.perf_counter() - began) / 1e6

            peer = "-"
            if not compress:  # numpy needs all the columns in memory first, which is not timed
                whole = {name: np.concatenate([vars(each)[name] for each, _ in made]) for name in vars(made[0][0])}
                began = time.perf_counter()
                np.savez(Path(directory, "peer.npz"), **whole)
                peer = f"{events / (time.perf_counter() - began) / 1e6:.1f}"
                del whole
            del made

            seconds, peaks, texts = zip(*(run_shmtrace("report", path) for _ in range(options.repeats)), strict=True)
            assert all(f"{events:,} events" in text and "operator" in text for text in texts)
            print(
                f"{label:22}{rate:14.1f}{peer:>13}{path.stat().st_size / events:14.1f}"
                f"{min(seconds):11.2f}{statistics.median(seconds):8.2f}{max(peaks) / 1e6:6.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
