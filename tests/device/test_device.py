"""Builds the simulated accelerator, and runs on_device.py in a process that has loaded it."""

import os
import sys
from pathlib import Path

import paddle

from support import ROOT, linux_only, run

HERE = Path(__file__).parent


@linux_only
def test_on_a_simulated_device(tmp_path):
    flags = ["-O1", "-std=c++17", "-pthread", "-shared", "-fPIC"]
    include = f"-I{paddle.sysconfig.get_include()}"
    run(["g++", *flags, include, HERE / "device.cc", "-o", tmp_path / "libsim.so"])
    environment = os.environ | {"CUSTOM_DEVICE_ROOT": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", HERE / "on_device.py"]
    assert " passed" in run(command, env=environment, cwd=ROOT).stdout
