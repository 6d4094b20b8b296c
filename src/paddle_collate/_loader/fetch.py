"""Reading and collating one batch. The same code runs in a worker, a thread or the caller."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias

from .._errors import CollateError, NothingLeftError
from .datasets import own_state, run_out
from .fingerprint import of_excerpt
from .pickling import digest
from .seeds import derive, seed_globals
from .state import Mark

# Whether a stream gives each worker its own share. In the middle two cases, the workers' samples
# are compared; "unlikely" means that nothing asked what a split would need to know.
Sharing: TypeAlias = Literal["split", "likely", "unlikely", "whole"]


class Job(NamedTuple):
    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    stream_batch_size: int | None  # None for a map-style dataset
    drop_last: bool
    worker_init_fn: Callable[[int], object] | None


class Epoch(NamedTuple):
    key: int
    rank: int
    seeded: bool  # whether every batch gets seeds of its own
    first_batch: int
    marks: Sequence[Mark]
    carried: Sequence[Any]  # if resumed: per mark, a state just before the last epoch's end


class Reading(NamedTuple):
    """What comes with each batch of a stream."""

    mark: Mark
    sharing: Sharing | None
    digest: bytes | None  # of all the samples, if it was asked for and sharing is in doubt


# A map-style batch's number and indices; for a stream's next batch, whether to give its digest.
Task: TypeAlias = tuple[int, Sequence[Any]] | bool
# The batch in a tuple, which is empty if there is none.
Result: TypeAlias = tuple[tuple[Any, ...], Reading | None]


class WorkerInfo:
    """Paddle's worker info, which also notes what the dataset asks of it."""

    id: int
    num_workers: int
    dataset: Any
    seed: int

    def __init__(self, **values: Any) -> None:
        self.values = values
        self.asked: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        if name not in self.__annotations__:
            raise AttributeError(name)
        self.asked.add(name)
        return self.values[name]


class Fetcher:
    def __init__(self, job: Job, worker: WorkerInfo | None = None) -> None:
        self._job = job
        self._worker = worker
        self._lane: int = worker.values["id"] if worker else 0
        self._init = job.worker_init_fn if worker else None
        self._sharing: Sharing | None = None
        self._init_asked: set[str] = set()

    def begin(self, epoch: Epoch) -> None:
        self._epoch = epoch
        self._stream = self._read_stream()
        if self._worker:
            self._worker.values["seed"] = epoch.key >> 22  # the same in all workers, as Paddle's
            start = 0 if epoch.seeded else epoch.first_batch
            seed_globals(derive(epoch.key, epoch.rank, "worker", self._lane, start))
            if self._init:
                init, self._init = self._init, None
                init(self._lane)
                self._init_asked, self._worker.asked = self._worker.asked, set()

    def fetch(self, task: Task) -> Result:
        if not isinstance(task, bool):
            self._seed(task[0])
            return self._collate(self._read_samples(task[1]), task[1]), None
        samples, mark = next(self._stream)
        in_doubt = self._sharing in ("likely", "unlikely")
        hashed = digest(samples) if task and in_doubt else None
        reading = Reading(mark, self._sharing, hashed)
        size = self._job.stream_batch_size or 1
        indices = range((mark.batches - 1) * size, mark.batches * size)
        shared = self._sharing not in (None, "whole")  # a position in a share is no index
        return (self._collate(samples, None if shared else indices) if samples else ()), reading

    def _seed(self, *batch: int) -> None:
        if self._epoch.seeded:
            seed_globals(derive(self._epoch.key, self._epoch.rank, *batch))

    def _read_samples(self, indices: Sequence[Any]) -> list[Any]:
        dataset = self._job.dataset
        # Asked of the class: a wrapper's __getattr__ would hand out the wrapped dataset's.
        if not (self._job.batched and hasattr(dataset.__class__, "__getitems__")):
            return [dataset[index] for index in indices]
        samples = list(dataset.__getitems__(list(indices)))
        if len(samples) != len(indices):
            raise ValueError(f"__getitems__ gave {len(samples)} samples for {len(indices)} indices")
        return samples

    def _collate(self, samples: list[Any], indices: Sequence[Any] | None) -> tuple[Any, ...]:
        try:
            return (self._job.collate(samples[:] if self._job.batched else samples[0]),)
        except NothingLeftError:
            return ()
        except CollateError as error:
            if self._job.batched and indices is not None:
                error.locate(samples, indices)
            raise

    def _restore_stream(self, start: Mark, carried: Any) -> Mark:
        """The mark from which reading goes on; if that is before `start`, it is a replay."""
        dataset = self._job.dataset
        if start.state is None:
            if carried is not None:
                run_out(dataset, carried)
            return start if start.ended else Mark()
        if start.ended:
            run_out(dataset, start.state)
        else:
            dataset.load_state_dict(copy.deepcopy(start.state))
        return start

    def _read_stream(self) -> Iterator[tuple[list[Any], Mark]]:
        dataset, size = self._job.dataset, self._job.stream_batch_size or 1
        marks, carried = self._epoch.marks, self._epoch.carried
        nth = self._lane if len(marks) > 1 else 0
        start = marks[nth]
        mark = self._restore_stream(start, carried[nth] if carried else None)
        source: Iterator[Any] | None = None
        while not mark.ended:
            self._seed(self._lane, mark.batches)
            state = mark.state
            if source is None:
                source = iter(dataset)
                if samples := list(islice(source, 1)):
                    state = own_state(dataset)  # in case this batch runs into the end
                    samples += islice(source, size - 1)
            else:
                samples = list(islice(source, size))
            self._judge_sharing(len(marks) > 1)
            ended = len(samples) < size
            state = state if ended else own_state(dataset)
            mark = Mark(mark.batches + 1, of_excerpt(samples, mark.checksum), ended, state)
            if mark.batches > start.batches:
                yield ([] if ended and self._job.drop_last else samples), mark
            elif ended or (mark.batches == start.batches and mark.checksum != start.checksum):
                raise RuntimeError(
                    "cannot resume exactly: the stream gives other samples than when the state was "
                    "saved. Keep num_workers if it splits itself, pass seed= if it draws from the "
                    "global generators, or give it state_dict and load_state_dict."
                )
        while True:
            yield [], mark

    def _judge_sharing(self, known_split: bool) -> None:
        """Decided once, by what the stream asked before its first batch was complete."""
        if self._sharing or not self._worker or self._worker.values["num_workers"] == 1:
            return
        asked = self._worker.asked  # by the stream; an init function may only log
        if known_split or "num_workers" in asked or {"num_workers", "dataset"} <= self._init_asked:
            self._sharing = "split"
        elif self._init_asked & {"num_workers", "dataset"}:
            self._sharing = "likely"
        elif self._job.worker_init_fn or "id" in asked:
            self._sharing = "unlikely"
        else:
            self._sharing = "whole"
            self._worker.values["num_workers"] = 1  # should it ask later, it is alone
