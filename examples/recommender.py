"""Predict clicks from a Parquet file that has nulls and multi-hot lists. The data is made up."""

import tempfile
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import paddle
import polars as pl
from paddle import Tensor, nn

from paddle_collate import Collator, DataLoader, Fill, From, Mask, Pad, Shape, Stack, Table

GENRES = 20


class Impression(TypedDict):
    age: float | None
    price: float | None
    visits: int
    genres: list[int] | None
    clicked: bool


class Batch(TypedDict):
    numbers: Annotated[
        Tensor, From("age", "price", "visits"), Fill(0), Stack("float32"), Shape("batch", 3)
    ]
    genres: Annotated[Tensor, Fill([]), Pad(0, dtype="int64")]
    has_genre: Annotated[Tensor, Mask("genres", dtype="float32")]
    clicked: Annotated[Tensor, Stack("float32")]


def write_impressions(path: Path, count: int = 20_000) -> None:
    """Low prices and the first genres get the clicks. A tenth of the values are null."""
    rng = np.random.default_rng(0)

    def mostly(values: list[object]) -> list[object]:
        return [value if rng.random() > 0.1 else None for value in values]

    prices = rng.normal(size=count)
    genres = [rng.permutation(GENRES)[: rng.integers(5)].tolist() for _ in range(count)]
    liking = np.array([sum(2 - 4 * genre / GENRES for genre in own) for own in genres])
    columns = {
        "age": mostly(rng.normal(size=count).tolist()),
        "price": mostly(prices.tolist()),
        "visits": rng.poisson(1, count),
        "genres": mostly(genres),
        "clicked": liking - 2 * prices > 0,
    }
    pl.DataFrame(columns).write_parquet(path, row_group_size=4096)


class Model:
    def __init__(self) -> None:
        paddle.seed(0)
        self.numbers, self.genres = nn.Linear(3, 1), nn.Embedding(GENRES, 1)

    def logits(self, batch: Batch) -> Tensor:
        genres = self.genres(batch["genres"])[:, :, 0] * batch["has_genre"]
        return paddle.add(self.numbers(batch["numbers"])[:, 0], genres.sum(1))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "impressions.parquet")
        write_impressions(path)
        table = Table(pl.read_parquet(path), sample=Impression)

    collator, model = Collator(Batch, sample=Impression), Model()
    loader = DataLoader(table[2000:], batch_size=256, shuffle=True, seed=0, collate_fn=collator)
    parameters = [*model.numbers.parameters(), *model.genres.parameters()]
    optimizer = paddle.optimizer.Adam(0.05, parameters=parameters)
    for _ in range(3):
        for batch in loader:
            logits = model.logits(batch)
            nn.functional.binary_cross_entropy_with_logits(logits, batch["clicked"]).backward()
            optimizer.step()
            optimizer.clear_grad()

    held_out = collator(table[:2000])
    right = (model.logits(held_out).numpy() > 0) == held_out["clicked"].numpy()
    print(f"Accuracy {np.mean(right):.3f}")


if __name__ == "__main__":
    main()
