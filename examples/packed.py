"""Train a language model on real sentences, packed into rows with next to no padding."""

from typing import Annotated, TypedDict

from paddle import Tensor

from examples.by_length import held_out_loss
from examples.language_model import LanguageModel
from examples.sentences import PAD, Sentence, load
from paddle_collate import (
    Collator,
    Concat,
    DataLoader,
    LengthBatchSampler,
    Positions,
    Segments,
    Shape,
    Unsqueeze,
)

ROW = 512


class Row(TypedDict):
    ids: Annotated[Tensor, Concat(to=ROW, value=PAD), Unsqueeze(0), Shape(1, ROW)]
    labels: Annotated[Tensor, Concat(like="ids", value=-100), Unsqueeze(0), Shape(1, ROW)]
    positions: Annotated[Tensor, Positions("ids"), Shape(ROW)]
    segments: Annotated[Tensor, Segments("ids"), Shape(ROW)]


def main() -> None:
    training, held_out = load()
    lengths = [len(sentence["ids"]) for sentence in training]
    sampler = LengthBatchSampler(lengths, budget=ROW, packed=True)
    loader = DataLoader(training, batch_sampler=sampler, collate_fn=Collator(Row, sample=Sentence))
    model = LanguageModel()
    for row in loader:
        model.learn(model.loss(row["ids"], row["labels"], row["positions"], row["segments"]))
    filled = sum(lengths) / (ROW * len(loader))
    print(f"Rows are {filled:.1%} full; held-out loss {held_out_loss(model, held_out):.2f}")


if __name__ == "__main__":
    main()
