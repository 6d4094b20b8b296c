"""Train a language model on real sentences, in batches of like length."""

from typing import Annotated, TypedDict

from paddle import Tensor

from examples.language_model import LanguageModel
from examples.sentences import PAD, Sentence, load
from paddle_collate import Collator, DataLoader, LengthBatchSampler, Pad


class Batch(TypedDict):
    ids: Annotated[Tensor, Pad(PAD)]
    labels: Annotated[Tensor, Pad(-100, like="ids")]


def loader_of(sentences: list[Sentence], budget: int) -> DataLoader[Batch]:
    sampler = LengthBatchSampler([len(sentence["ids"]) for sentence in sentences], budget=budget)
    return DataLoader(sentences, batch_sampler=sampler, collate_fn=Collator(Batch, sample=Sentence))


def held_out_loss(model: LanguageModel, sentences: list[Sentence]) -> float:
    total = 0.0
    for batch in loader_of(sentences, 2048):
        tokens = int((batch["ids"].numpy() != PAD).sum())
        total += tokens * float(model.loss(batch["ids"], batch["labels"]))
    return total / sum(len(sentence["ids"]) for sentence in sentences)


def main() -> None:
    training, held_out = load()
    model, loader = LanguageModel(), loader_of(training, budget=640)
    for _ in range(2):
        for batch in loader:
            model.learn(model.loss(batch["ids"], batch["labels"]))
    print(f"{len(loader)} steps an epoch; held-out loss {held_out_loss(model, held_out):.2f}")


if __name__ == "__main__":
    main()
