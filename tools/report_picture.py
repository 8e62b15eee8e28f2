"""Makes docs/report.png: traces a real pool, writes its HTML report, and photographs the top of it.

python tools/report_picture.py

It needs Playwright and Chromium.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))
from tests.browser import browser  # noqa: E402

PICTURE = ROOT / "docs" / "report.png"
MOST_BYTES = 300_000
WIDTH = 1100
PROGRAM = """
import multiprocessing, random, time
import shmtrace

def thumbnail(number):
    chance = random.Random(number)
    with shmtrace.span("download", image=number):
        time.sleep(1.6 if number == 17 else chance.uniform(0.12, 0.22))
    with shmtrace.span("resize"):
        time.sleep(chance.uniform(0.06, 0.1))

if __name__ == "__main__":
    with multiprocessing.Pool(4) as pool:
        pool.map(thumbnail, range(20), chunksize=1)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "thumbnails.py").write_text(PROGRAM)
        for words in (["run", "--", "thumbnails.py"], ["report", "run.npz", "--html", "report.html"]):
            subprocess.run([sys.executable, "-m", "shmtrace", *words], cwd=directory, check=True)
        with browser(width=WIDTH) as seen:
            seen.page.goto(Path(directory, "report.html").as_uri())
            seen.page.wait_for_selector("body[data-ready]")
            timeline = seen.page.locator("#timeline").bounding_box()
            height = timeline["y"] + timeline["height"] + 12
            picture = seen.page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    if seen.errors or len(picture) > MOST_BYTES:
        sys.exit(f"not saved: the picture has {len(picture):,} bytes, and the page logged {seen.errors}")
    PICTURE.write_bytes(picture)
    print(f"saved {PICTURE.relative_to(ROOT)}, {len(picture):,} bytes")


if __name__ == "__main__":
    main()
