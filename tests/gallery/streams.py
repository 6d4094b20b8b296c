"""Streams. Most give each reader whole batches, as Paddle's persistent workers drop short ones."""

import random
from pathlib import Path

import numpy as np
import paddle
from paddle.io import IterableDataset, get_worker_info

from gallery.program import EPOCHS, epochs, rank, ranks, read, stream
from support import Stream, share_of


@stream(stock_errs=("persistent",))
def lines_with_a_short_last_batch(DataLoader):
    def lines():
        with open("corpus.txt") as file:
            for number, line in enumerate(file):
                if number % ranks() == rank():
                    yield {"text": line.strip(), "number": number}

    Path("corpus.txt").write_text("".join(f"line {i}\n" for i in range(22)))
    yield from epochs(DataLoader(Stream(lines), batch_size=4))


@stream()
def rewinds_and_returns_self(DataLoader):
    class Reader(IterableDataset):
        def __iter__(self):
            self.position = 0
            return self

        def __next__(self):
            if self.position == 16:
                raise StopIteration
            self.position += 1
            return np.array([self.position])

    yield from epochs(DataLoader(Reader(), batch_size=4))


@stream()
def iterator_with_only_next(DataLoader):
    class Cursor:
        def __init__(self):
            self.left = list(range(16))

        def __next__(self):
            if not self.left:
                raise StopIteration
            return np.array([self.left.pop()])

    class Query(IterableDataset):
        def __iter__(self):
            return Cursor()

    yield from epochs(DataLoader(Query(), batch_size=4))


@stream()
def keeps_a_state(DataLoader):
    class Resumable(IterableDataset):
        position = 0

        def __iter__(self):
            while self.position < 16:
                self.position += 1
                yield self.position
            self.position = 0

        def state_dict(self):
            return {"position": self.position}

        def load_state_dict(self, state):
            self.position = state["position"]

    yield from epochs(DataLoader(Resumable(), batch_size=4))


@stream(splits=True)
def ready_made_batches(DataLoader):
    batches = [(np.full((2, 3), i), np.array([i, -i])) for i in range(8)]
    yield from epochs(DataLoader(Stream(lambda: share_of(batches)), batch_size=None))


@stream(splits=True)
def chained_streams(DataLoader):
    parts = [range(16)[rank() :: ranks()], range(100, 108)[rank() :: ranks()]]
    chain = paddle.io.ChainDataset([Stream(lambda part=part: share_of(part)) for part in parts])
    yield from epochs(DataLoader(chain, batch_size=2))


@stream(same="all ranks", settles={"reseed": False})
def ranks_seeded_alike(DataLoader):
    np.random.seed(0)
    dataset = Stream(lambda: np.random.permutation(12)[rank() :: ranks()])
    yield from epochs(DataLoader(dataset, batch_size=2))


@stream(same="all ranks", splits=True, settles={"reseed": False})
def seeds_itself_and_shuffles_each_file(DataLoader):
    def lines():
        random.seed(0)
        for file in range(3):
            content = list(range(100 * file, 100 * file + 8))
            random.shuffle(content)
            yield from share_of(content[rank() :: ranks()])

    yield from epochs(DataLoader(Stream(lines), batch_size=2))


@stream(same="each rank", splits=True, settles={"reseed": False})
def workers_seeded_alike(DataLoader):
    dataset = Stream(lambda: share_of(np.random.permutation(16)))
    yield from epochs(DataLoader(dataset, batch_size=2, worker_init_fn=lambda _: np.random.seed(7)))


@stream(same="each rank", splits=True)
def split_by_the_workers_seed(DataLoader):
    def shuffled():
        info = get_worker_info()
        return share_of(np.random.default_rng(info.seed if info else 0).permutation(16))

    yield from epochs(DataLoader(Stream(shuffled), batch_size=2))


@stream(splits=True, settles={"worker_type": "process"})
def init_function_narrows_the_range(DataLoader):
    class Range(IterableDataset):
        def __init__(self, start, end):
            self.start, self.end = start, end

        def __iter__(self):
            for i in range(self.start, self.end):
                yield np.array([i])

    # This is the example in the docs of Paddle's IterableDataset.
    def worker_init_fn(worker_id):
        info = get_worker_info()
        dataset = info.dataset
        each = (dataset.end - dataset.start) // info.num_workers
        dataset.start += info.id * each
        dataset.end = dataset.start + each

    yield from epochs(DataLoader(Range(2, 18), batch_size=2, worker_init_fn=worker_init_fn))


@stream(same="all ranks", splits=True)
def split_by_a_held_generator(DataLoader):
    class Shuffled(IterableDataset):
        def __init__(self):
            self.generator = random.Random(0)

        def __iter__(self):
            for start in (0, 8, 16):
                block = self.generator.sample(range(start, start + 8), 8)
                yield from share_of(block[rank() :: ranks()])

    yield from epochs(DataLoader(Shuffled(), batch_size=2))


@stream(same="each rank", splits=True, settles={"reseed": True})
def shuffle_buffer_after_the_split(DataLoader):
    def buffered():
        buffer = []
        for sample in share_of(range(24)[rank() :: ranks()]):
            buffer.append(sample)
            if len(buffer) == 4:
                yield buffer.pop(random.randrange(4))
        yield from buffer

    yield from epochs(DataLoader(Stream(buffered), batch_size=2))


@stream(splits=True, stock_errs=("persistent",))
def files_chosen_by_epoch(DataLoader):
    class Files(IterableDataset):
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            files = np.random.RandomState(self.epoch).permutation(20)[:4]
            for file in share_of(files[rank() :: ranks()]):
                yield from range(10 * file, 10 * file + 4)

    dataset = Files()
    loader = DataLoader(dataset, batch_size=2)
    for epoch in EPOCHS:
        dataset.set_epoch(epoch)
        yield read(loader)
