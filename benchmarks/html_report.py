"""The size of `shmtrace report --html` for a large trace, the time to make it, and the time to open it.

python benchmarks/html_report.py [--events 10000000] [--only pool]

It needs Playwright and Chromium. Opening is timed in a new browser: until the timeline is drawn, and all charts.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from made_traces import pieces, run_shmtrace, write

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.browser import browser

POOL = """
import multiprocessing, sys, shmtrace

def work(task):
    for row in range(1000):
        with shmtrace.span("row"):
            with shmtrace.span("parse"):
                pass

if __name__ == "__main__":
    with multiprocessing.Pool(4) as pool:
        pool.map(work, range(int(sys.argv[1]) // 2000), chunksize=1)
"""


def record_pool(path: Path, events: int) -> None:
    program = path.with_name("program.py")
    program.write_text(POOL)
    run_shmtrace("run", "--lossless", "--out", path, "--", program, events)


TRACES = {
    "pool": record_pool,
    "steps": lambda path, events: write(path, pieces(events, 4)),
    "128-workers": lambda path, events: write(path, pieces(events, 128)),
}


def open_and_zoom(page: Path) -> tuple[float, float, float]:
    with browser() as seen:
        began = time.perf_counter()
        seen.page.goto(page.as_uri(), wait_until="commit")
        seen.page.wait_for_selector("#timeline .heatmaplayer image", state="attached")
        first = time.perf_counter()
        seen.page.wait_for_selector("body[data-ready]")
        opened = time.perf_counter()
        seen.page.evaluate(
            "document.querySelector('[data-move=in]').click(); "
            "new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))"
        )
        assert not seen.errors and seen.page.locator("#timeline .heatmaplayer image").count()
        return first - began, opened - began, time.perf_counter() - opened


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=TRACES)
    options = parser.parse_args()
    print(
        f"{'trace':14}{'events':>12}{'page, MB':>10}{'make, s':>9}{'x text report':>15}{'peak MB':>9}"
        "  timeline, s  all, s  zoom, s"
    )
    for label in [options.only] if options.only else TRACES:
        with tempfile.TemporaryDirectory() as directory:
            trace, page = Path(directory, "run.npz"), Path(directory, "report.html")
            TRACES[label](trace, options.events)
            text_seconds, _, text = run_shmtrace("report", trace)
            made = [run_shmtrace("report", trace, "--html", page) for _ in range(options.repeats)]
            seconds = statistics.median(each[0] for each in made)
            opened = [open_and_zoom(page) for _ in range(options.repeats)]
            first_s, open_s, zoom_s = map(statistics.median, zip(*opened, strict=True))
            print(
                f"{label:14}{text.split()[2]:>12}{page.stat().st_size / 1e6:10.1f}{seconds:9.1f}"
                f"{seconds / text_seconds:15.1f}{made[0][1] / 1e6:9.0f}{first_s:13.1f}{open_s:8.1f}{zoom_s:9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
