"""Every use of a name that Hugging Face's `datasets` does not promise to keep.

A stream is a tree of steps: its sources are the leaves, and each `map`, `shuffle` or `take` adds a
step above them. Nothing public says which steps a stream has.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any

# These give the same samples on a stream's shards as on the whole, but for the options below.
_ROW_BY_ROW = {
    "ArrowExamplesIterable",
    "BufferShuffledExamplesIterable",
    "ExamplesIterable",
    "FilteredExamplesIterable",
    "FormattedExamplesIterable",
    "InterleavedShardsExamplesIterable",
    "MappedExamplesIterable",
    "RebatchedArrowExamplesIterable",
    "RepeatExamplesIterable",
    "SelectColumnsIterable",
    "ShuffledDataSourcesArrowExamplesIterable",
    "ShuffledDataSourcesExamplesIterable",
    "VerticallyConcatenatedMultiSourcesExamplesIterable",
}
_ACROSS_ROWS = ("batched", "with_indices", "drop_last_batch")


def shown_rows(dataset: Any) -> Any:
    """The Arrow column of row numbers that `shuffle` and `select` leave, or None."""
    return None if dataset._indices is None else dataset._indices.column(0)


def is_stream(value: object) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("datasets"), "IterableDataset", ()))


def nodes(stream: Any) -> int:
    """How many ranks `split_dataset_by_node` has shared the stream among."""
    return int(stream._distributed.world_size) if is_split_by_node(stream) else 1


def is_split_by_node(stream: Any) -> bool:
    return is_stream(stream) and stream._distributed is not None


def shards_keep_samples(stream: Any) -> bool:
    """Whether reading it shard by shard is known to give the samples of a plain `for` loop."""
    loaded = stream._starting_state_dict
    if loaded and loaded.get("epoch") == stream.epoch:  # that is a position in the whole stream
        return False
    return shards_keep_rank(stream) and all(
        type(step).__name__ in _ROW_BY_ROW
        and not any(getattr(step, option, False) for option in _ACROSS_ROWS)
        # Repeated for ever, a small shard would come as often as a large one.
        and getattr(step, "num_times", 1) is not None
        for step in _steps(stream._ex_iterable)
    )


def shards_keep_rank(stream: Any) -> bool:
    """False if the ranks take turns at the rows, so that each has to count them all."""
    if nodes(stream) == 1:
        return True
    strategy = getattr(stream._distributed, "strategy", "auto")
    even = stream._ex_iterable.num_shards % nodes(stream) == 0
    return strategy == "shards" or (strategy == "auto" and even)


def has_shuffle_buffer(stream: Any) -> bool:
    """The stream's state leaves out the samples in that buffer."""
    names = {type(step).__name__ for step in _steps(stream._ex_iterable)}
    return "BufferShuffledExamplesIterable" in names


def share(stream: Any, worker: int, workers: int) -> Any:
    """What that worker reads under torch: some of this rank's shards, with draws of its own.

    The public `shard` would split by worker first and by rank second.
    """
    datasets: Any = sys.modules["datasets"]
    bare = _changed(
        stream, _formatting=None, _info=datasets.DatasetInfo(), _starting_state_dict=None
    )
    if nodes(stream) == 1:
        bare._distributed = None
    steps = bare._prepare_ex_iterable_for_iteration()  # of this epoch and this rank
    steps = steps.shard_data_sources(workers, worker, contiguous=False)
    steps = datasets.iterable_dataset.shift_ex_examples_rngs(steps, worker)
    return _changed(
        stream, _ex_iterable=steps, _distributed=None, _epoch=0, _starting_state_dict=None
    )


def clone(stream: Any) -> Any:
    """A stream with the same steps, into which a state can be loaded without touching `stream`."""
    return _changed(stream)


class LoadedStates:
    """Takes back what is loaded into these streams from now on, once it has had its effect.

    A stream applies a loaded state again at every `iter()`, which would cut later passes short.
    """

    def __init__(self, streams: Iterable[Any]) -> None:
        self._before = [(each, each._starting_state_dict, each._state_dict) for each in streams]

    def clear(self, *, only_used: bool = False) -> None:
        for stream, loaded, position in self._before:
            if not (only_used and stream._state_dict is position):  # `iter()` makes a new one
                stream._starting_state_dict = loaded


def _changed(stream: Any, **attributes: object) -> Any:
    """`copy.copy` would give the copy the very same `__dict__`."""
    changed: Any = object.__new__(stream.__class__)
    changed.__dict__.update(vars(stream), **attributes)
    return changed


def _steps(top: Any) -> Iterator[Any]:
    yield top
    below = [top.ex_iterable] if hasattr(top, "ex_iterable") else getattr(top, "ex_iterables", ())
    for step in below:
        yield from _steps(step)
