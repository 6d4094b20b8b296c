"""Pad real sentences, from Python's own documentation, for a language model."""

import re
from pydoc_data.topics import topics
from typing import Annotated, TypedDict

from paddle import Tensor

from paddle_collate import Collator, DataLoader, Mask, Pad


class Sentence(TypedDict):
    ids: list[int]
    labels: list[int]
    text: str


class Batch(TypedDict):
    ids: Tensor  # padded by a rule below, since the pad id is known only at run time
    labels: Annotated[Tensor, Pad(-100, like="ids")]
    mask: Annotated[Tensor, Mask("ids")]
    text: list[str]


def main() -> None:
    vocabulary = {"<pad>": 0}
    sentences: list[Sentence] = []
    for text in re.split(r"(?<=\.)\s+", topics["objects"]):
        ids = [vocabulary.setdefault(word, len(vocabulary)) for word in text.split()]
        sentences.append({"ids": ids[:-1], "labels": ids[1:], "text": text})

    collator = Collator(Batch, rules={"ids": Pad(vocabulary["<pad>"], multiple_of=8)})
    tokens = 0
    for batch in DataLoader(sentences, batch_size=16, collate_fn=collator):
        assert batch["ids"].shape == batch["labels"].shape == batch["mask"].shape
        tokens += int(batch["mask"].numpy().sum())
    assert tokens == sum(len(sentence["ids"]) for sentence in sentences)
    print(f"{len(sentences)} sentences, {tokens} real tokens")


if __name__ == "__main__":
    main()
