"""The loader as a Paddle user calls it."""

import ast
import collections
import contextlib
import dataclasses
import inspect
import multiprocessing
import sqlite3
import threading
from typing import Annotated

import numpy as np
import paddle
import pytest

from paddle_collate import Collator, DataLoader, Pad, default_collate_fn
from support import (
    ROOT,
    Made,
    Stream,
    assert_same,
    eventually,
    flat,
    refusal,
    run,
    script,
)

pytestmark = pytest.mark.filterwarnings("error:This IterableDataset")
WORKERS = pytest.mark.parametrize("workers", [0, 2])
Pair = collections.namedtuple("Pair", "x y")


@dataclasses.dataclass
class Item:
    x: object


class Own:
    def __init__(self, samples):
        self.array = np.array(samples)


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
def test_samplers_tensor_datasets_and_unbatched_loading(new_loader, workers):
    data = paddle.io.TensorDataset([paddle.arange(6), paddle.arange(12).reshape([2, 6]).T])
    loader = new_loader(data, batch_sampler=[[5, 0], np.array([3])], num_workers=workers)
    assert [[t.tolist() for t in batch] for batch in loader] == [
        [[5, 0], [[5, 11], [0, 6]]],
        [[3], [[3, 9]]],
    ]
    loader = new_loader([(np.ones(1, "f4"), "a", 3)], batch_size=None, num_workers=workers)
    assert_same(list(loader), [[paddle.ones([1]), "a", 3]])
    assert list(new_loader([1, 2], batch_size=None, collate_fn=str, num_workers=workers)) == [
        "1",
        "2",
    ]
    assert list(new_loader([], num_workers=workers)) == []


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
def test_as_tensors(new_loader, workers):
    data = [np.array([50000], np.uint16)]
    options = {"num_workers": workers, "places": "cpu"}
    (batch,) = new_loader(data, **options)
    assert batch.astype("float32").tolist() == [[50000]]
    assert_same(list(new_loader(data, as_tensors=False, **options)), [np.array(data)])
    loader = new_loader([1], collate_fn=lambda b: Pair(np.array(b), b), as_tensors=True, **options)
    assert_same(list(loader), [Pair(paddle.to_tensor([1]), [1])])
    for value in (np.array(["a"]), np.ma.ones(1), np.array([2**63], np.uint64)):
        error = refusal(list, new_loader([{"x": value}], **options))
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
def test_a_batch_of_nothing_but_none_is_skipped(new_loader, workers):
    collator = Collator(Annotated[paddle.Tensor, Pad()], skip_none=True)
    data = [[1], None, None, None, [2], [3]]
    for dataset in (data, Stream(lambda: data)):
        options = {"num_workers": workers if dataset is data else 0, "batch_size": 2}
        assert flat(new_loader(dataset, collate_fn=collator, **options)) == [[1], [2], [3]]


def test_a_worker_loads_ahead_and_stays_within_prefetch_factor():
    loaded = multiprocessing.Value("i")

    def count(index):
        loaded.value += 1
        return index

    batches = iter(DataLoader(Made(50, count), prefetch_factor=3, num_workers=1))
    next(batches)
    eventually(lambda: loaded.value == 4)
    del batches
    assert loaded.value == 4


def test_without_workers_nothing_is_loaded_ahead_or_elsewhere():
    threads = []
    batches = iter(DataLoader(Made(50, lambda i: threads.append(threading.get_ident()) or i)))
    assert threads == []
    next(batches), next(batches)
    assert threads == [threading.get_ident()] * 2


def test_a_dataset_that_is_bound_to_its_thread_and_hides_its_errors():
    class Rows(Made):
        connection = None

        def __getitem__(self, index):
            self.connection = self.connection or sqlite3.connect(":memory:")
            with contextlib.suppress(sqlite3.Error):
                return self.connection.execute("select ?", [index]).fetchone()[0]

    loader = DataLoader(Rows(400, None), batch_size=4, collate_fn=Collator(skip_none=True))
    assert flat(loader) == list(range(400))


def test_the_callers_contexts_hold_for_every_batch():
    loader = DataLoader(Made(99, lambda _: (paddle.is_grad_enabled(), np.geterr()["divide"])))
    with paddle.no_grad(), np.errstate(divide="raise"):
        assert {(bool(grad), modes[0]) for grad, modes in loader} == {(False, "raise")}


@pytest.mark.parametrize("length", [8, 8192, 100_000])
@WORKERS
def test_overlapping_views_give_independent_tensors(new_loader, workers, length):
    def shift(samples):
        tokens = default_collate_fn(samples)
        return tokens[:, :-1], tokens[:, 1:]

    data = [np.arange(length + 1)]
    ((ids, labels),) = new_loader(data, collate_fn=shift, as_tensors=True, num_workers=workers)
    labels[:] = -100
    assert ids.tolist() == [list(range(length))]


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        ([32], {}, TypeError, "batch_size="),
        ([np.int64(32)], {}, TypeError, "batch_size="),
        ([], {"num_workers": -1}, ValueError, "num_workers"),
        ([], {"collate_fn": 3}, TypeError, "collate_fn"),
        ([], {"sharded": "yes"}, TypeError, "sharded"),
        ([], {"sharded": True}, ValueError, "for streams"),
        ([], {"reseed": "yes"}, TypeError, "reseed"),
        ([], {"worker_type": "fiber"}, ValueError, "worker_type"),
        ([], {"on_error": "ignore"}, ValueError, "on_error"),
        ([], {"max_errors": -1}, ValueError, "max_errors"),
    ],
)
def test_wrong_arguments(arguments, options, error, words):
    with pytest.raises(error, match=words):
        DataLoader(range(9), *arguments, **options)


def test_a_timeout_without_workers_warns():
    with pytest.warns(UserWarning, match="num_workers=1"):
        assert flat(DataLoader(range(2), timeout=5)) == [0, 1]


def test_paddles_autotuner_reads_nothing():
    read = []
    paddle.io.reader.set_autotune_config(True)
    try:
        DataLoader(Made(5000, read.append), batch_size=8)
        assert read == [] and paddle.io.reader.USE_AUTOTUNE
    finally:
        paddle.io.reader.set_autotune_config(False)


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
                                worker_init_fn=abs,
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


def test_a_long_static_training_loop_does_not_deadlock(tmp_path):
    source = """
        import numpy as np, paddle
        from paddle_collate import DataLoader

        paddle.enable_static()
        x = paddle.static.data("x", [None, 64], "float32")
        y = paddle.static.data("y", [None, 1], "int64")
        logits = paddle.static.nn.fc(paddle.static.nn.fc(x, 16, activation="relu"), 4)
        loss = paddle.nn.functional.cross_entropy(logits, y)
        paddle.optimizer.SGD(0.01).minimize(loss)
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(paddle.static.default_startup_program())
        data = [(np.ones(64, "float32"), np.array([i % 4])) for i in range(20_000)]
        for workers in (0, 2):
            loader = DataLoader(data, [x, y], paddle.static.cpu_places(1), False, batch_size=4,
                                num_workers=workers)
            print(sum(bool(executor.run(feed=feed, fetch_list=[loss])) for feed in loader))
    """
    assert run(script(tmp_path, source), timeout=200).stdout.split() == ["5000"] * 2


@pytest.mark.parametrize(
    ("dataset", "options", "words"),
    [
        ("Holder()", "", "the attribute 'lock' of the dataset"),
        ("range(4)", "collate_fn=lambda b: b", "collate_fn"),
    ],
)
def test_what_cannot_be_sent_to_a_spawned_worker_is_named(dataset, options, words, tmp_path):
    source = f"""
        import multiprocessing, threading
        from paddle_collate import DataLoader

        class Holder(list):
            def __init__(self):
                self.name, self.lock = "a", threading.Lock()

        multiprocessing.set_start_method("spawn")
        list(DataLoader({dataset}, num_workers=1, {options}))
    """
    last = run(script(tmp_path, source), status=1).stderr.strip().splitlines()[-1]
    assert last.startswith(f"TypeError: {words} cannot be pickled") and "num_workers=0" in last
