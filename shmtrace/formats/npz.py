"""shmtrace's own file, run.npz. docs/file-format.md specifies it."""

from shmtrace.analysis.selection import Copier, pieces
from shmtrace.columns import Columns
from shmtrace.files import StrPath
from shmtrace.formats._npz_read import is_zip, read
from shmtrace.formats._npz_write import NpzWriter

__all__ = ["NpzWriter", "is_zip", "read", "write"]


def write(columns: Columns, path: StrPath, *, compress: bool = False) -> None:
    with NpzWriter(path, compress=compress) as writer:
        copier = Copier(columns, writer)
        for piece in pieces(columns):
            copier.append(piece.events, piece.arguments)
        writer.finish(columns.threads, columns.processes, columns.recordings)
