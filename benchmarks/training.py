"""The headline: whole epochs with a real Paddle step that reads every batch."""

import gc

from . import feeding, ragged
from .harness import Table, race

WORKLOADS = {
    "sentences, a transformer": ragged.text,
    "speech-like frames": ragged.speech,
    "detection-like images": ragged.detection,
    "`TensorDataset`, a small network": feeding.tensors,
    "8 workers, uneven samples": feeding.uneven,
    "32 workers, samples wait on I/O": feeding.waiting_on_io,
    "a plain dataset class, no workers": feeding.rows,
    "the same, a step that releases the GIL": feeding.heavy_step,
    "JPEG decoding, 2 workers": feeding.decoding,
}


def epoch(loader, step):
    for batch in loader:
        step(batch)


def table(workloads=WORKLOADS):
    ratios = {"over Paddle": ["Paddle"], "over the best peer": ["Paddle", "best other"]}
    results = Table(["ours", "Paddle", "best other", "step alone"], ratios)
    for case, make in workloads.items():
        loaders, step = make()
        loaders["step alone"] = list(loaders["ours"])
        epoch(loaders["step alone"][:10], step)
        times = race({name: lambda x=x, s=step: epoch(x, s) for name, x in loaders.items()}, 3, 0)
        best = min(times.keys() - set(results.columns), key=times.get)
        results.add(case, times | {"best other": times[best]}, notes={"best other": best})
        del loaders
        gc.collect()
    return results
