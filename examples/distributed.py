"""Train data-parallel on the UCI digits.

PYTHONPATH=. python -m paddle.distributed.launch --nproc_per_node 2 examples/distributed.py
"""

from typing import Any, cast

import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.io import DistributedBatchSampler

from examples.digits import Batch, accuracy, train
from examples.digits_data import Digit, load, new_model
from paddle_collate import Collator, DataLoader


def fit(samples: list[Digit]) -> nn.Layer:
    model = paddle.DataParallel(new_model())
    # The sampler gives each rank its share, in a new order each epoch.
    sampler = DistributedBatchSampler(samples, batch_size=32, shuffle=True)
    loader = DataLoader(
        samples, batch_sampler=sampler, seed=0, num_workers=1, collate_fn=Collator(Batch)
    )
    train(model, loader, epochs=5)
    return model


def main() -> None:
    cast(Any, dist).init_parallel_env()  # Paddle leaves its parameter untyped
    training, held_out = load()
    print(f"Rank {dist.get_rank()}: accuracy {accuracy(fit(training), held_out):.3f}")


if __name__ == "__main__":
    main()
