"""Time and memory of `shmtrace merge` as hosts are added. Each host's clock is a little further off.

python benchmarks/merge.py [--hosts 8 16 32 64] [--events 1000000]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from made_traces import pieces, run_shmtrace, write

SKEW_NS = 10**7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[8, 16, 32, 64])
    parser.add_argument("--events", type=int, default=1_000_000, help="of each host")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        paths, out = [Path(directory, f"{host}.npz") for host in range(max(options.hosts))], Path(directory, "all.npz")
        counts = [
            write(path, pieces(options.events, 4, skew_ns=host * SKEW_NS), f"host{host}")
            for host, path in enumerate(paths)
        ]
        print(f"{'hosts':>5}{'events':>13}{'seconds':>9}{'ns an event':>13}{'peak MB':>9}")
        for hosts in options.hosts:
            seconds, peak, _ = run_shmtrace("merge", *paths[:hosts], "--out", out)
            events = sum(counts[:hosts])
            with np.load(out) as merged:
                assert len(merged["kind"]) == events
                offsets = [recording["offset_ns"] for recording in json.loads(merged["recordings_json"].tobytes())]
                assert offsets == [-host * SKEW_NS for host in range(hosts)]
            out.unlink()
            print(f"{hosts:5}{events:13,}{seconds:9.2f}{seconds * 1e9 / events:13.0f}{peak / 1e6:9.0f}", flush=True)


if __name__ == "__main__":
    main()
