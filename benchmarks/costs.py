"""The speed of `paddle-collate inspect`, start-up included."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np


class Million:
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        return {"x": np.zeros(8, np.float32), "ids": [1] * (index % 7 + 1), "y": index, "s": "a"}


def inspect():
    command = [Path(sys.executable).with_name("paddle-collate"), "inspect", f"{__name__}:Million"]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    rate = len(Million()) / (time.perf_counter() - start)
    return f"`paddle-collate inspect` reads {round(rate, -4):,.0f} small samples a second."
