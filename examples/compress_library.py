"""A pool that compresses and hashes the standard library's files. Run it with `shmtrace run`."""

import hashlib
import lzma
import multiprocessing
import sysconfig
import zlib
from pathlib import Path

import shmtrace


@shmtrace.traced
def pack(path):
    with shmtrace.span("read", file=path.name) as span:
        data = path.read_bytes()
        span.set(bytes=len(data))
    with shmtrace.span("zlib"):
        quick = zlib.compress(data)
    with shmtrace.span("lzma"):
        small = lzma.compress(data, preset=1)
    with shmtrace.span("sha256"):
        hashlib.sha256(data).digest()
    return min(len(quick), len(small))


if __name__ == "__main__":
    library = Path(sysconfig.get_path("stdlib"))
    folders = [library, *(library / name for name in ("asyncio", "email", "encodings", "multiprocessing"))]
    with multiprocessing.Pool() as pool:
        for number, folder in enumerate(folders):
            with shmtrace.step(number):
                sizes = pool.map(pack, sorted(folder.glob("*.py")))
            print(f"{folder.name}: {len(sizes)} files packed into {sum(sizes):,} bytes")
