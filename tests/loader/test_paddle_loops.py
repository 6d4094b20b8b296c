"""Paddle's own training loops, profiler and ranks, around our loader."""

import json

import numpy as np
import paddle
import pytest

from examples.digits_data import load, new_model
from launching import needs_namespaces, on_two_ranks
from paddle_collate import Collator, DataLoader
from paddle_collate._compat import paddle as paddle_private
from support import Made


@pytest.mark.parametrize("collate", [None, Collator(tuple[paddle.Tensor, paddle.Tensor])])
def test_model_fits_evaluates_and_predicts(collate):
    training, held_out = ([(d["image"], np.array([d["label"]])) for d in part] for part in load())
    network = new_model()
    specs = [
        paddle.static.InputSpec([None, 64], name="x"),
        paddle.static.InputSpec([None, 1], "int64", "y"),
    ]
    model = paddle.Model(network, *specs)
    optimizer = paddle.optimizer.Adam(0.01, parameters=network.parameters())
    model.prepare(optimizer, paddle.nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    options = {"batch_size": 64, "collate_fn": collate}
    evaluation = DataLoader(held_out, **options)
    loader = DataLoader(training, shuffle=True, seed=0, num_workers=2, **options)
    model.fit(loader, evaluation, epochs=5, verbose=0)
    accuracy = model.evaluate(evaluation, verbose=0)["acc"]
    (logits,) = model.predict(evaluation, stack_outputs=True, verbose=0)
    labels = np.concatenate([label for _, label in held_out])
    assert accuracy > 0.9 and (logits.argmax(1) == labels).mean() == pytest.approx(accuracy)


@pytest.mark.parametrize("timer_only", [True, False])
def test_the_profiler_reports_the_readers_cost(timer_only, capsys):
    profiler = paddle.profiler.Profiler(timer_only=timer_only, on_trace_ready=lambda _: None)
    with profiler:
        for _ in DataLoader([np.ones(2)] * 4):
            profiler.step()
        assert "reader_cost" in profiler.step_info()
    if not timer_only:
        profiler.summary()
        assert "Dataloader" in capsys.readouterr().out


def test_paddles_private_names_have_not_moved():
    paddle_private.set_worker_info("marker")
    try:
        assert paddle.io.get_worker_info() == "marker"
    finally:
        paddle_private.set_worker_info(None)
    paddle.seed(5)
    assert paddle_private.cpu_generator().initial_seed() == 5
    sampler = paddle.io.BatchSampler(Made(8, int), batch_size=2)
    sampler._acc_steps = 2
    assert 2 * paddle_private.accumulation_steps(sampler) == len(next(iter(sampler))) == 4


RANKS = """
    import json, random, sys
    import numpy as np, paddle, paddle.distributed as dist
    from paddle.io import DistributedBatchSampler

    from examples.digits_data import load
    from examples.distributed import fit
    from paddle_collate import DataLoader, LengthBatchSampler

    class Draws(paddle.io.Dataset):
        def __len__(self):
            return 21

        def __getitem__(self, index):
            return index, np.array([random.random(), np.random.rand(), paddle.rand([1]).item()])

    def epochs(cls, **options):
        sampler = DistributedBatchSampler(Draws(), batch_size=4, shuffle=True)
        loader = cls(Draws(), batch_sampler=sampler, num_workers=1, **options)
        return [[part.tolist() for part in batch] for _ in range(2) for batch in loader]

    def sharded(**options):
        mesh = dist.ProcessMesh([0, 1], dim_names=["x"])
        mesh.get_rank_by_dim_and_process_id = lambda _, rank: rank  # Paddle's fails on NumPy 2.4
        loader = dist.shard_dataloader(DataLoader(Draws(), **options), mesh, shard_dims="x")
        first = next(iter(loader()))[0]
        return [type(loader._dataloader) is DataLoader, first._local_value().tolist()]

    def replaced():
        class Spoilt(Draws):
            def __getitem__(self, index):
                return index // (index > 3)

        data = Spoilt()
        sampler = DistributedBatchSampler(data, batch_size=2)
        return [len(batch) for batch in DataLoader(data, batch_sampler=sampler, on_error="replace")]

    def counted():
        # Each step adds up over the ranks, so one with more steps would wait for ever.
        sampler = LengthBatchSampler([1 + i % 9 for i in range(101)], budget=30)
        counts = paddle.zeros([101])
        for indices in DataLoader(range(101), batch_sampler=sampler):
            step = paddle.nn.functional.one_hot(indices, 101).sum(0)
            dist.all_reduce(step)
            counts += step
        return counts.tolist()

    def sharded_by_length(**options):
        mesh = dist.ProcessMesh([0, 1], dim_names=["x"])
        mesh.get_rank_by_dim_and_process_id = lambda _, rank: rank
        loader = DataLoader(Draws(), batch_sampler=LengthBatchSampler([1] * 21, **options))
        try:
            dist.shard_dataloader(loader, mesh, shard_dims="x")
        except TypeError as error:
            assert "is_dataset_splitted=True" in str(error)
            kept = dist.shard_dataloader(loader, mesh, shard_dims="x", is_dataset_splitted=True)
            return [n for batch in kept() for n in batch[0]._local_value().tolist()]

    def under_tensor_parallelism():
        strategy = dist.fleet.DistributedStrategy()
        strategy.hybrid_configs = {"dp_degree": 1, "mp_degree": 2}
        dist.fleet.init(is_collective=True, strategy=strategy)
        loader = DataLoader(Draws(), batch_sampler=LengthBatchSampler([1] * 21, budget=4), seed=0)
        plain = DataLoader(Draws(), batch_size=21, seed=0)
        split = DataLoader(Draws(), batch_size=21, shuffle=True, num_replicas=1, seed=0)
        return [[part.tolist() for part in batch] for batch in [*loader, *plain, *split]]

    dist.init_parallel_env()
    np.random.seed(0)
    report = {
        "replaced": replaced(),
        "counted": counted(),
        "stock": epochs(paddle.io.DataLoader),
        "seeded": epochs(DataLoader, seed=0),
        "unseeded": epochs(DataLoader),
        "weights": [p.numpy().ravel().tolist() for p in fit(load()[0]).parameters()],
        "sharded": [
            sharded(batch_size=4),
            sharded(batch_sampler=DistributedBatchSampler(Draws(), batch_size=2)),
        ],
        "by length": [sharded_by_length(budget=4), sharded_by_length(batch_size=4)],
        "peers": under_tensor_parallelism(),
    }
    with open(f"{sys.argv[1]}/{dist.get_rank()}.json", "w") as file:
        json.dump(report, file)
"""


@needs_namespaces
def test_two_ranks(tmp_path):
    on_two_ranks(tmp_path, RANKS)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    for name in ("seeded", "unseeded"):
        for rank in ranks:
            assert [batch[0] for batch in rank[name]] == [batch[0] for batch in rank["stock"]]
        numbers = np.concatenate([batch[1] for rank in ranks for batch in rank[name]])
        assert len(np.unique(numbers)) == numbers.size
    assert ranks[0]["replaced"] == ranks[1]["replaced"] == [2] * 5 + [1]
    assert ranks[0]["counted"] == ranks[1]["counted"] == [1] * 101
    assert ranks[0]["weights"] == ranks[1]["weights"]
    assert ranks[0]["weights"][0] != new_model().parameters()[0].numpy().ravel().tolist()
    for first, second in zip(ranks[0]["by length"], ranks[1]["by length"], strict=True):
        assert sorted(first + second) == list(range(21))
    assert ranks[0]["peers"] == ranks[1]["peers"] and len(ranks[0]["peers"]) == 8
    # shard_dataloader keeps our loader only if its sampler is a distributed one; in 3.0, never.
    kept = [False, [1]] if paddle.__version__.startswith("3.0.") else [True, [2, 3]]
    assert ranks[1]["sharded"] == [[False, [2, 3]], kept]
