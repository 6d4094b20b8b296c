"""Pre-train on a mix of prose and code. Kill it, and start it again on any number of ranks.

PYTHONPATH=. python -m paddle.distributed.launch --nproc_per_node 2 examples/pretraining.py run
PYTHONPATH=. python examples/pretraining.py run
"""

import argparse
import importlib
import inspect
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Annotated, Any, TypedDict, cast

import paddle
import paddle.distributed as dist
from paddle import Tensor
from paddle.io import ConcatDataset

from examples.language_model import LanguageModel
from paddle_collate import Collator, DataLoader, MixSampler, Shape, Stack, Table

datasets: Any = importlib.import_module("datasets")  # which has no types

CONTEXT = 64
WINDOWS_PER_STEP = 16  # over all ranks
STEPS_PER_EPOCH, EPOCHS, STEPS_PER_CHECKPOINT = 40, 2, 10


class Batch(TypedDict):
    ids: Annotated[Tensor, Stack("int64"), Shape("batch", CONTEXT + 1)]
    positions: Annotated[Tensor, Shape("batch", CONTEXT + 1)]
    segments: Annotated[Tensor, Shape("batch", CONTEXT + 1)]


def write_sources(folder: Path) -> None:
    """The language reference and a module's source, which come with Python. A token is a byte."""
    prose = "\n\n".join(topics[topic] for topic in sorted(topics))
    features = datasets.Features({"ids": datasets.Sequence(datasets.Value("uint8"))})
    for name, text in (("prose", prose), ("code", inspect.getsource(argparse))):
        documents = [list(part.encode()) for part in text.split("\n\n")]
        datasets.Dataset.from_dict({"ids": documents}, features).save_to_disk(folder / name)


def loader_of(folder: Path) -> DataLoader[Batch]:
    # A window has one token more than the context, for the last position to predict.
    tables = [Table(datasets.load_from_disk(folder / name)) for name in ("prose", "code")]
    parts = [t.windows("ids", size=CONTEXT + 1, stride=CONTEXT, positions=True) for t in tables]
    mix = MixSampler(
        sizes=[len(part) for part in parts],
        weights=[0.7, 0.3],
        num_samples=STEPS_PER_EPOCH * WINDOWS_PER_STEP,
    )
    return DataLoader(
        ConcatDataset[Any](parts),
        sampler=mix,
        batch_size=WINDOWS_PER_STEP // dist.get_world_size(),
        num_replicas=dist.get_world_size(),
        collate_fn=Collator(Batch),
    )


def loss_of(model: LanguageModel, batch: Batch) -> Tensor:
    ids, positions, segments = batch["ids"], batch["positions"], batch["segments"]
    goes_on = paddle.equal(segments[:, 1:], segments[:, :-1])
    labels = paddle.where(goes_on, ids[:, 1:], paddle.full_like(ids[:, 1:], -100))
    # A divisor that depends on the batch's size alone weighs a token alike on any number of ranks.
    tokens = len(ids) * CONTEXT
    return model.loss(ids[:, :-1], labels, positions[:, :-1], segments[:, :-1], tokens)


def save(path: Path, model: LanguageModel, loader: DataLoader[Batch]) -> None:
    """One rank's copy serves all. A kill while it is written leaves the one before."""
    if dist.get_rank() == 0:
        parts = {"network": model.network, "optimizer": model.optimizer, "loader": loader}
        states = {name: cast(Any, part).state_dict() for name, part in parts.items()}
        paddle.save(states, str(partial := path.with_suffix(".partial")))
        partial.replace(path)


def main(folder: Path) -> None:
    if dist.get_world_size() > 1:
        cast(Any, dist).init_parallel_env()  # Paddle leaves its parameter untyped
    checkpoint = folder / "checkpoint.pdparams"
    if dist.get_rank() == 0 and not checkpoint.exists():
        write_sources(folder)
    if dist.get_world_size() > 1:
        dist.barrier()
    # ReLU's kink and Adam's usual epsilon would magnify rounding, which differs with the ranks.
    model, loader = LanguageModel("gelu", epsilon=1e-5), loader_of(folder)
    if checkpoint.exists():
        states = paddle.load(str(checkpoint))
        model.network.set_state_dict(states["network"])
        cast(Any, model.optimizer).set_state_dict(states["optimizer"])
        loader.load_state_dict(states["loader"])
    for epoch in range(loader.epoch, EPOCHS):
        for step, batch in enumerate(loader, 1):
            model.learn(loss := loss_of(model, batch))
            if step % STEPS_PER_CHECKPOINT == 0:
                save(checkpoint, model, loader)
                print(f"Epoch {epoch}: loss {float(loss):.2f}")
    save(checkpoint, model, loader)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
