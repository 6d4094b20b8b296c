"""Fine-tune on packed rows, and then predict the held-out words, on any number of ranks.

A new model stands in for a pre-trained one.

PYTHONPATH=. python -m paddle.distributed.launch --nproc_per_node 2 examples/finetuning.py
"""

from itertools import islice
from typing import Annotated, Any, TypedDict, cast

import numpy as np
import paddle
import paddle.distributed as dist
from numpy.typing import NDArray
from paddle import Tensor

from examples.language_model import LanguageModel
from examples.sentences import LONGEST, PAD, Sentence, load
from paddle_collate import (
    Collator,
    Concat,
    DataLoader,
    LengthBatchSampler,
    Lengths,
    Positions,
    Segments,
    Shape,
)

ROWS, BATCHES_PER_UPDATE = 2, 2


class Rows(TypedDict):
    ids: Annotated[Tensor, Concat(to=LONGEST, rows=ROWS, value=PAD), Shape(ROWS, LONGEST)]
    labels: Annotated[Tensor, Concat(like="ids", value=-100)]
    positions: Annotated[Tensor, Positions("ids")]
    segments: Annotated[Tensor, Segments("ids")]
    lengths: Annotated[NDArray[np.int64], Lengths("ids")]


COLLATOR = Collator(Rows, sample=Sentence)


def loader_of(sentences: list[Sentence], *, training: bool) -> DataLoader[Rows]:
    sampler = LengthBatchSampler(
        [len(sentence["ids"]) for sentence in sentences],
        budget=LONGEST,
        packed=True,
        rows=ROWS,
        shuffle=training,
        equal_steps=training,  # in evaluation, the ranks do not wait for each other
    )
    return DataLoader(sentences, batch_sampler=sampler, collate_fn=COLLATOR)


def accumulate(model: LanguageModel, window: list[Rows]) -> None:
    """The gradient of the mean over the tokens of these batches, and of the other ranks'."""
    tokens = paddle.to_tensor(float(sum(batch["lengths"].sum() for batch in window)))
    if (ranks := dist.get_world_size()) > 1:
        dist.all_reduce(tokens)
    share = float(tokens) / ranks  # since the ranks' gradients are averaged, and not added
    for b in window:
        model.loss(b["ids"], b["labels"], b["positions"], b["segments"], share).backward()


def train(model: LanguageModel, sentences: list[Sentence], epochs: int) -> None:
    loader = loader_of(sentences, training=True)
    for _ in range(epochs):
        batches = iter(loader)
        while window := list(islice(batches, BATCHES_PER_UPDATE)):
            accumulate(model, window)
            model.update()


def predict(model: LanguageModel, sentences: list[Sentence]) -> list[list[int]]:
    """The word after each word of each sentence, in the dataset's order."""
    loader, own = loader_of(sentences, training=False), dict[int, list[int]]()
    for batch in loader:
        with paddle.no_grad():
            logits = model.network(batch["ids"], batch["positions"], batch["segments"])
        rows = COLLATOR.decollate({**batch, "next": logits.argmax(-1)}, like={"next": "ids"})
        own |= {index: row["next"].tolist() for index, row in zip(loader.indices, rows)}
    parts = [own]
    if dist.get_world_size() > 1:
        cast(Any, dist).all_gather_object(parts := list[dict[int, list[int]]](), own)
    merged = {index: words for part in parts for index, words in part.items()}
    return [merged[index] for index in range(len(sentences))]


def main() -> None:
    if dist.get_world_size() > 1:
        cast(Any, dist).init_parallel_env()  # Paddle leaves its parameter untyped
    training, held_out = load()
    train(model := LanguageModel(), training, epochs=3)
    words = np.concatenate(predict(model, held_out))
    right = np.equal(words, np.concatenate([sentence["labels"] for sentence in held_out]))
    print(f"Rank {dist.get_rank()}: accuracy {right.mean():.3f}")


if __name__ == "__main__":
    main()
