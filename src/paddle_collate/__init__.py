"""Typed, checked and fast batching for PaddlePaddle."""

import importlib
from typing import TYPE_CHECKING

from ._collate import default_collate_fn, default_convert_fn
from ._containers import PerSample
from ._declared.collator import Collator
from ._declared.modifiers import Fill, From, Shape, Unsqueeze
from ._declared.rules import (
    Computed,
    Concat,
    Lengths,
    Mask,
    Offsets,
    Pad,
    Positions,
    Segments,
    Stack,
    Using,
)
from ._decollate import decollate_batch
from ._errors import CollateError
from ._protocols import CollateFn, DefaultCollateFn, for_paddle
from ._rng import rng

if TYPE_CHECKING:
    from ._loader.loader import DataLoader
    from ._sampler.mix_sampler import MixSampler
    from ._sampler.sampler import LengthBatchSampler
    from ._table.table import Table
else:
    # These extend Paddle's classes, and importing this package must not import Paddle.
    _LAZY = {
        "DataLoader": "._loader.loader",
        "LengthBatchSampler": "._sampler.sampler",
        "MixSampler": "._sampler.mix_sampler",
        "Table": "._table.table",
    }

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            module = importlib.import_module(_LAZY[name], __name__)
            return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__} - {"TYPE_CHECKING", "importlib"})


__all__ = [
    "CollateError",
    "CollateFn",
    "Collator",
    "Computed",
    "Concat",
    "DataLoader",
    "DefaultCollateFn",
    "Fill",
    "From",
    "LengthBatchSampler",
    "Lengths",
    "Mask",
    "MixSampler",
    "Offsets",
    "Pad",
    "PerSample",
    "Positions",
    "Segments",
    "Shape",
    "Stack",
    "Table",
    "Unsqueeze",
    "Using",
    "decollate_batch",
    "default_collate_fn",
    "default_convert_fn",
    "for_paddle",
    "rng",
]
