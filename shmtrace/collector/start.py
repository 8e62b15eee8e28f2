"""Beginning a recording, or taking up the one that a dead collector left."""

import contextlib
import os
import time

from shmtrace._native import reader
from shmtrace.channel import buffers
from shmtrace.channel.control import Channel
from shmtrace.collector import post as posts
from shmtrace.collector.options import DEFAULT_OUT, Options
from shmtrace.collector.session import Session, save
from shmtrace.collector.spool import SUFFIX, HeldSpool, Manifest
from shmtrace.errors import Busy, Error
from shmtrace.files import check_writable

_ROOT = 0


def _epoch_offset_ns() -> int:
    tries = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(5)]
    before, epoch, after = min(tries, key=lambda each: each[2] - each[0])
    return epoch - (before + after) // 2


def _new_spool(options: Options, out: str, buffer: reader.Buffer, generation: int) -> HeldSpool:
    manifest = Manifest(
        id=os.urandom(8).hex(),
        host=os.uname().nodename,
        out=out,
        channel=options.channel,
        uid=options.uid,
        generation=generation,
        clocks=buffer.clocks(),
        epoch_offset_ns=_epoch_offset_ns(),
        cores=len(os.sched_getaffinity(0)),
        rank=options.rank,
        last_ns=options.last_ns,
        compress=options.compress,
    )
    with contextlib.ExitStack() as undo:
        try:
            spool = HeldSpool.create(out)
            undo.callback(spool.remove)
            spool.write_manifest(manifest)
        except OSError as error:
            raise Error(f"cannot write {out}{SUFFIX}: {error.strerror}; choose another place, or make room") from None
        undo.pop_all()
    return spool


def _orphaned_spool(channel: Channel) -> HeldSpool | None:
    """The control is another user's under --user, so what it says is believed only of a spool that is ours."""
    with contextlib.ExitStack() as undo, contextlib.suppress(OSError, ValueError, Error):
        spool = undo.enter_context(HeldSpool(str(channel.holder().get("spool", ""))))
        if spool.owner() == os.geteuid() and spool.manifest().generation == channel.state().generation:
            undo.pop_all()
            return spool
    return None


def _roots_too(channel: Channel) -> list[Channel]:
    """Workers that drop their privileges keep the control of the root process that forked them."""
    if channel.uid == os.geteuid():
        return []
    with contextlib.suppress(Busy):
        roots = posts.hold(channel.name, _ROOT)
        if roots.state().generation in (0, channel.state().generation):
            return [roots]
        roots.close()
    return []


def begin(options: Options, *, carry_on: bool = True) -> Session:
    """A session whose recording writers can already see.

    Where a collector died on this channel, its trace is carried on; or without `carry_on`, finished first.
    """
    with contextlib.ExitStack() as undo:
        channel = undo.enter_context(posts.hold(options.channel, options.uid))
        channels = [channel, *map(undo.enter_context, _roots_too(channel))]
        level, categories, generation = channel.state()
        buffer = buffers.reopen(channel.buffer_path(generation), channel.uid) if generation else None
        spool = _orphaned_spool(channel) if buffer else None
        if buffer and not carry_on:
            buffer.close()
            if not spool:
                channel.end_recording()
                buffers.discard(channel.buffer_path(generation), channel.uid)
            undo.close()
            if spool:
                spool.close()
                recover(spool.path)
            return begin(options, carry_on=False)

        out = options.out or (spool.manifest().out if spool else os.path.abspath(DEFAULT_OUT))
        check_writable(out)
        carries_on = bool(buffer)
        if not buffer:
            buffer, generation = buffers.create(channel, options.buffer)
            undo.callback(buffers.unlink, channel.buffer_path(generation))
        undo.callback(buffer.close)
        had_spool = bool(spool)
        spool = undo.enter_context(spool or _new_spool(options, out, buffer, generation))
        post = posts.Post(channels, channel.uid, generation)
        session = Session(post, buffer, channel.buffer_path(generation), spool, spool.manifest(), out)
        undo.pop_all()

    if carries_on and not had_spool:
        session.drainer.note("An earlier collector died and its spool is gone: what it had drained is not here.")
    session.carries_on, session.lossless = carries_on, options.lossless
    buffer.set_lossless(options.lossless)
    if options.level is not None:
        level = options.level
    elif not carries_on:
        level = level or 1
    holder = {"command": options.command, "pid": os.getpid(), "out": out, "spool": spool.path}
    post.announce(holder, level, categories if options.filter is None else options.filter)
    return session


def _channels_of(manifest: Manifest) -> list[Channel]:
    """The controls that still announce this recording."""
    channels = []
    for uid in dict.fromkeys([manifest.uid, os.geteuid()]):
        with contextlib.suppress(Error):
            channel = posts.hold(manifest.channel, uid)
            if channel.state().generation == manifest.generation:
                channels.append(channel)
            else:
                channel.close()
    return channels


def recover(spool_path: str, out: str | None = None) -> str:
    """Finishes a dead collector's recording, with what its buffer still holds. Gives the trace's path."""
    with contextlib.ExitStack() as stack:
        spool = stack.enter_context(HeldSpool(spool_path))
        manifest = spool.manifest()
        out = out or spool_path.removesuffix(SUFFIX)
        check_writable(out)
        post = posts.Post(_channels_of(manifest), manifest.uid, manifest.generation)
        stack.callback(post.close)
        path = reader.buffer_path(manifest.channel, manifest.uid, manifest.generation)
        if not (buffer := buffers.reopen(path, manifest.uid)):
            post.shut_gate()
            post.end()
            save(spool, out)
            spool.remove()
            return out
        session = stack.enter_context(Session(post, buffer, path, spool, manifest, out))
        try:
            session.end()
        except Error as error:
            if out == spool_path.removesuffix(SUFFIX):
                raise
            save(spool, out)
            raise Error(f"{out} has what was spooled, but not what shared memory still holds: {error}") from None
        save(spool, out)
        spool.remove()
    return out
