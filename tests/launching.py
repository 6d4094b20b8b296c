"""Running a script on two real ranks, which talk over gloo."""

import os
import shlex
import subprocess
import sys

import pytest

from support import ROOT, run, script

# Brings up the loopback interface with no tool but Python: SIOCSIFFLAGS, IFF_UP.
LOOPBACK_UP = (
    "import fcntl, socket, struct; "
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
)
SETTINGS = {"PADDLE_DISTRI_BACKEND": "gloo", "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(ROOT)}


def has_network_namespaces():
    try:
        return subprocess.run(["unshare", "-rn", "true"], check=False).returncode == 0
    except FileNotFoundError:
        return False


needs_namespaces = pytest.mark.skipif(
    not has_network_namespaces(), reason="rank 0 would listen on every interface"
)


def on_two_ranks(folder, source, status=0):
    """The script runs in `folder`, and gets that as its argument."""
    launch = [sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node", "2"]
    launch += ["--host", "127.0.0.1", "--ips", "127.0.0.1", script(folder, source)[-1], str(folder)]
    shell = f"{shlex.join([sys.executable, '-c', LOOPBACK_UP])} && exec {shlex.join(launch)}"
    options = {"cwd": folder, "env": os.environ | SETTINGS, "timeout": 240, "status": status}
    return run(["unshare", "-rn", "sh", "-c", shell], **options)
