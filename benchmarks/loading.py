"""Whole epochs with an empty loop body: what a loader itself costs."""

import tempfile
from functools import partial

from . import feeding, mixing, tables
from .harness import Results, drain
from .tuning import compete

IN_MEMORY = {
    "feature rows": feeding.feature_rows,
    "token dicts": feeding.tokens,
    "padded text": feeding.padded_text,
    "32×32 images": feeding.small_images,
    "224×224 images": feeding.large_images,
}


def cases(folder):
    return {
        **{f"{name}, no workers": partial(make, 0) for name, make in IN_MEMORY.items()},
        **{f"{name}, 2 workers": partial(make, 2) for name, make in IN_MEMORY.items()},
        "1% of samples are slow, 8 workers": partial(feeding.uneven, 0.01, 0.1),
        "0.2% are very slow, 8 workers": partial(feeding.uneven, 0.002, 0.4),
        "waiting on I/O, 32 workers": feeding.waiting_on_io,
        "`TensorDataset`": tables.tensor_dataset,
        "ragged Hugging Face rows": tables.hugging_face,
        "39 mapped columns, 8 chunks": partial(tables.clicks, 8, folder),
        "39 mapped columns, 1,000 chunks": partial(tables.clicks, 1000, folder),
        "mixed token windows": partial(mixing.mixed, False, folder),
        "the same, with positions": partial(mixing.mixed, True, folder),
    }


def table():
    results = Results()
    with tempfile.TemporaryDirectory() as folder:
        for case, make in cases(folder).items():
            results.add(case, *compete(make(), drain, rounds=3)[:2])
    return results
