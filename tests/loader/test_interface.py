"""The loader as a Paddle user calls it."""

import ast
import collections
import dataclasses
import inspect
import itertools
import math
import random
import sqlite3
import threading
import warnings
from typing import Annotated

import numpy as np
import paddle
import pytest

from paddle_collate import Collator, DataLoader, Pad
from support import ROOT, Made, Stream, assert_same, eventually, refusal, run, script, share_of

pytestmark = pytest.mark.filterwarnings("error:This IterableDataset")
WORKERS = pytest.mark.parametrize("workers", [0, 2])
Pair = collections.namedtuple("Pair", "x y")


@dataclasses.dataclass
class Item:
    x: object


class Own:
    def __init__(self, samples):
        self.array = np.array(samples)


def flat(loader):
    return [value for batch in loader for value in batch.tolist()]


def test_the_arguments_are_paddles():
    def positional(cls):
        parameters = inspect.signature(cls.__init__).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind is not p.KEYWORD_ONLY]

    ours, stock = positional(DataLoader), positional(paddle.io.DataLoader)
    assert [p for p in ours if p in stock or p[0] != "reader_buffer_size"] == stock
    assert issubclass(DataLoader, paddle.io.DataLoader)
    # stubtest cannot merge keyword and positional overloads, so this stands in for it.
    stub = ast.parse((ROOT / "stubs/paddle_collate-stubs/_loader/loader.pyi").read_text())
    last = [f for f in ast.walk(stub) if getattr(f, "name", "") == "__init__"][-1].args
    names = [argument.arg for argument in last.args + last.kwonlyargs]
    assert names == list(inspect.signature(DataLoader.__init__).parameters)


@WORKERS
@pytest.mark.parametrize("drop_last", [False, True])
def test_batches_are_the_stock_loaders(workers, drop_last):
    data = Made(11, lambda i: {"x": np.full(3, i, np.float32), "y": (i, 0.5)})
    options = {"batch_size": 4, "shuffle": True, "drop_last": drop_last}
    loaders = (
        DataLoader(data, num_workers=workers, **options),
        paddle.io.DataLoader(data, **options),
    )
    epochs = []
    for loader in loaders:
        np.random.seed(0)
        epochs.append([list(loader), list(loader())])
    assert_same(*epochs)
    assert len(loaders[0]) == len(iter(loaders[0])) == len(loaders[1])


@WORKERS
def test_samplers_tensor_datasets_and_unbatched_loading(workers):
    data = paddle.io.TensorDataset([paddle.arange(6), paddle.arange(12).reshape([2, 6]).T])
    loader = DataLoader(data, batch_sampler=[[5, 0], np.array([3])], num_workers=workers)
    assert [[t.tolist() for t in batch] for batch in loader] == [
        [[5, 0], [[5, 11], [0, 6]]],
        [[3], [[3, 9]]],
    ]
    loader = DataLoader([(np.ones(1, "f4"), "a", 3)], batch_size=None, num_workers=workers)
    assert_same(list(loader), [[paddle.ones([1]), "a", 3]])
    assert list(DataLoader([1, 2], batch_size=None, collate_fn=str, num_workers=workers)) == [
        "1",
        "2",
    ]
    assert list(DataLoader([], num_workers=workers)) == []


@WORKERS
def test_getitems_is_used_and_checked(workers):
    class Bulk(Made):
        def __getitems__(self, indices):
            return [-index for index in indices if index != 3]

    batches = iter(DataLoader(Bulk(4, None), batch_size=2, num_workers=workers))
    assert next(batches).tolist() == [0, -1]
    with pytest.raises(ValueError, match="1 samples for 2 indices"):
        next(batches)


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 1, "use_shared_memory": False}]
)
@pytest.mark.parametrize("size", [4, 600])
def test_a_batch_arrives_as_it_was_returned(options, size):
    def grid():
        return np.arange(size * size, dtype=np.float32).reshape(size, size)

    results = [
        lambda: None,
        lambda: ["a", "b"] * size**2,
        lambda: (grid(), [grid().T, grid()[::2, ::-1]]),
        lambda: Pair(Item(grid().astype(np.uint16)), np.zeros((0, 3))),
        lambda: {"text": np.array(["a"] * size), "dates": np.arange(size**2).astype("M8[s]")},
        lambda: np.ma.masked_less(grid(), 2),
        lambda: [paddle.to_tensor(grid()).T, paddle.to_tensor(grid())[1:, ::2]],
        lambda: [paddle.full([size, size], 1.5, "bfloat16"), paddle.zeros([0]), paddle.ones([])],
        lambda: [np.full(9000, i) for i in range(50)],
    ]
    loader = DataLoader(range(len(results)), collate_fn=lambda i: results[i[0]](), **options)
    for batch, expected in zip(loader, results, strict=True):
        assert_same(batch, expected())
    (own,) = DataLoader([1], collate_fn=Own, **options)
    assert type(own) is Own and own.array.tolist() == [1]


@WORKERS
def test_as_tensors(workers):
    data = [np.array([50000], np.uint16)]
    options = {"num_workers": workers, "places": "cpu"}
    (batch,) = DataLoader(data, **options)
    assert batch.astype("float32").tolist() == [[50000]]
    assert_same(list(DataLoader(data, as_tensors=False, **options)), [np.array(data)])
    loader = DataLoader([1], collate_fn=lambda b: Pair(np.array(b), b), as_tensors=True, **options)
    assert_same(list(loader), [Pair(paddle.to_tensor([1]), [1])])
    for value in (np.array(["a"]), np.ma.ones(1), np.array([2**63], np.uint64)):
        error = refusal(list, DataLoader([{"x": value}], **options))
        assert error.path == ("x",) and "as_tensors=False" in str(error)


@WORKERS
def test_one_array_in_two_fields_gives_independent_tensors(workers):
    def collate(samples):
        return collections.UserDict(dict.fromkeys(("ids", "labels"), np.array(samples)))

    (batch,) = DataLoader([5], collate_fn=collate, as_tensors=True, num_workers=workers)
    batch["labels"][0] = -100
    assert type(batch) is collections.UserDict
    assert_same(batch["ids"], paddle.to_tensor([5]))


@WORKERS
def test_a_batch_of_nothing_but_none_is_skipped(workers):
    collator = Collator(Annotated[paddle.Tensor, Pad()], skip_none=True)
    data = [[1], None, None, None, [2], [3]]
    for dataset in (data, Stream(lambda: data)):
        options = {"num_workers": workers if dataset is data else 0, "batch_size": 2}
        assert flat(DataLoader(dataset, collate_fn=collator, **options)) == [[1], [2], [3]]


def test_loading_overlaps_the_step_and_stays_within_prefetch_factor():
    loaded = []
    batches = iter(DataLoader(Made(50, lambda i: loaded.append(i) or i), prefetch_factor=3))
    next(batches)
    eventually(lambda: len(loaded) >= 4)
    assert loaded == [0, 1, 2, 3]


def test_loading_overlaps_again_after_a_run_of_empty_steps():
    threads = {}
    batches = iter(
        DataLoader(Made(999, lambda i: threads.setdefault(i, threading.get_ident()) and i))
    )
    assert flat(itertools.islice(batches, 500)) == list(range(500))
    threading.Event().wait(0.01)
    next(batches)
    eventually(lambda: 501 in threads)
    assert threads[501] != threading.get_ident()
    assert flat(batches) == list(range(501, 999))


def test_a_dataset_that_is_bound_to_its_thread():
    class Table(Made):
        connection = None

        def __getitem__(self, index):
            self.connection = self.connection or sqlite3.connect(":memory:")
            return self.connection.execute("select ?", [index]).fetchone()[0]

    assert flat(DataLoader(Table(500, None))) == list(range(500))


class Range(paddle.io.IterableDataset):
    start, end = 0, 10

    def __iter__(self):
        for number in range(self.start, self.end):
            yield np.array([number])


def narrow(worker_id):
    info = paddle.io.get_worker_info()
    share = math.ceil(10 / info.num_workers)
    info.dataset.start, info.dataset.end = worker_id * share, min((worker_id + 1) * share, 10)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_a_stream_that_worker_init_fn_narrows(workers):
    options = {"places": paddle.CPUPlace(), "batch_size": 1, "drop_last": True}
    loader = DataLoader(Range(), num_workers=workers, worker_init_fn=narrow, **options)
    assert sorted(d.numpy()[0][0] for d in loader) == list(range(10))


def test_a_stream_that_splits_itself_runs_on_all_workers():
    stream = Stream(lambda: share_of(range(11)))
    batches = [batch.tolist() for batch in DataLoader(stream, batch_size=2, num_workers=3)]
    assert batches == [[0, 3], [1, 4], [2, 5], [6, 9], [7, 10], [8]]
    assert len(list(DataLoader(Stream(lambda: share_of([0] * 8)), num_workers=2))) == 8


def test_a_stream_split_by_the_init_functions_argument_alone():
    share = []
    loader = DataLoader(
        Stream(lambda: range(share[0], 6, 2)), num_workers=2, worker_init_fn=share.append
    )
    with pytest.warns(UserWarning, match="taken as split"):
        assert flat(loader) == list(range(6))


def test_shares_that_differ_in_one_value_are_not_taken_for_copies():
    class Sharded(paddle.io.IterableDataset):
        def __iter__(self):
            yield Own([0, self.shard] + [0] * 9999)

    def init(worker):
        paddle.io.get_worker_info().dataset.shard = worker

    loader = DataLoader(Sharded(), num_workers=2, worker_init_fn=init, collate_fn=list)
    assert [batch[0].array[1] for batch in loader] == [0, 1]


def asks_late():
    yield from range(3)
    yield from share_of(range(3, 7))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize(
    ("make", "init"),
    [
        (lambda: range(7), None),
        (lambda: range(7), random.seed),
        (lambda: range(7), lambda _: paddle.io.get_worker_info().num_workers),
        (asks_late, None),
    ],
)
def test_a_stream_that_does_not_split_is_delivered_once(make, init, persistent):
    options = {"worker_init_fn": init, "persistent_workers": persistent}
    loader = DataLoader(Stream(make), batch_size=2, num_workers=2, **options)
    for _ in range(2):
        with pytest.warns(UserWarning, match="get_worker_info") as caught:
            assert flat(loader) == list(range(7))
        assert caught[-1].filename == __file__


def test_shares_that_begin_alike_are_not_dropped_in_silence():
    share = []
    loader = DataLoader(Stream(lambda: [-1, *share]), num_workers=2, worker_init_fn=share.append)
    with warnings.catch_warnings(), pytest.raises(RuntimeError, match="now it differs"):
        warnings.simplefilter("ignore")
        list(loader)


def test_streams_have_no_length_and_one_shot_iterators_are_refused():
    with pytest.raises(ValueError, match="no length"):
        len(DataLoader(Range()))
    assert len(list(DataLoader(Range(), batch_size=4, drop_last=True))) == 2
    with pytest.raises(TypeError, match="starts anew"):
        DataLoader(iter([1]))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_start_methods(method, tmp_path):
    source = f"""
        import multiprocessing
        import numpy as np, paddle
        from paddle_collate import Collator, DataLoader

        class Data(paddle.io.Dataset):
            def __init__(self):
                self.reads = multiprocessing.Value("i")
                self.rows = paddle.arange(12 * 20_000).reshape([20_000, 12]).T

            def __len__(self):
                return 12

            def __getitem__(self, index):
                with self.reads.get_lock():
                    self.reads.value += 1
                return self.rows[index], paddle.io.get_worker_info().id

        if __name__ == "__main__":
            multiprocessing.set_start_method("{method}")
            data = Data()
            loader = DataLoader(data, batch_size=3, num_workers=2, persistent_workers=True,
                                collate_fn=Collator(tuple[paddle.Tensor, list[int]]))
            for _ in range(2):
                rows, workers = zip(*loader)
                assert np.array_equal(paddle.concat(rows).numpy(), data.rows.numpy())
            print(data.reads.value, [ids[0] for ids in workers])
    """
    result = run(script(tmp_path, source))
    assert result.stdout.strip() == "24 [0, 1, 0, 1]" and "Traceback" not in result.stderr


def test_a_static_graph_is_fed(tmp_path):
    source = """
        import numpy as np, paddle
        from paddle_collate import Collator, DataLoader

        paddle.enable_static()
        x = paddle.static.data("x", [None, 2], "float32")
        y = paddle.static.data("y", [None], "int64")
        total = x.sum() + y.sum().astype("float32")
        data = [(np.ones(2, "float32"), i) for i in range(4)]
        executor = paddle.static.Executor(paddle.CPUPlace())
        for workers in (0, 2):
            for fn in (None, Collator(tuple[paddle.Tensor, np.ndarray])):
                loader = DataLoader(data, [x, y], paddle.static.cpu_places(1), False,
                                    batch_size=2, collate_fn=fn, num_workers=workers)
                print([float(executor.run(feed=feed, fetch_list=[total])[0]) for feed in loader()])
        print([first.shape() for first, _ in DataLoader(data, [x, y], batch_size=3)])
    """
    lines = run(script(tmp_path, source)).stdout.splitlines()
    assert lines == ["[5.0, 9.0]"] * 4 + ["[[3, 2], [1, 2]]"]
