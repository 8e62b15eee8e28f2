"""Keeps third-party programs that probe the network, or listen on every address, to the loopback interface."""

import contextlib
import ctypes
import os
import subprocess
from unittest import mock

from tests.needs import absent, need_program

_CLONE_NEWNET = 0x40000000
_NO_CLOUD_PROBES = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1", "NO_GCE_CHECK": "true"}
_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def loopback_only():
    """Within the block this thread, and each thread and process that it starts, has a network of loopback alone.

    The network is new, so every port is free: start servers and their clients inside the same block. Only root can
    make one. For other users the block only tells the programs not to look for a cloud.
    """
    with mock.patch.dict(os.environ, _NO_CLOUD_PROBES), _new_network() if os.geteuid() == 0 else contextlib.ExitStack():
        yield


@contextlib.contextmanager
def _new_network():
    ip = need_program("ip")
    with open("/proc/thread-self/ns/net", "rb") as outside:
        if _libc.unshare(_CLONE_NEWNET):
            absent(f"needs a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            yield
        finally:
            if _libc.setns(outside.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot leave the network namespace")
