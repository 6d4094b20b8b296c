"""Training on ragged data, where most of what a model computes can be padding."""

from typing import Annotated, TypedDict

import numpy as np
import paddle
import torch
from lhotse import CutSet
from lhotse.dataset import DynamicBucketingSampler
from lhotse.testing.dummies import dummy_cut
from paddle import Tensor, nn
from transformers.trainer_pt_utils import LengthGroupedSampler

from examples import by_length, sentences
from examples.language_model import LanguageModel
from paddle_collate import Collator, DataLoader, LengthBatchSampler, Pad

from .data import floats, pad_images_loop, pad_loop, rng
from .harness import Table, race
from .steps import Workload, as_tensors, classifier_step, listed


def peers(samples, lengths, size, collate):
    """Paddle's shuffled loader, and torch's with the sampler of transformers' Trainer."""
    grouped = LengthGroupedSampler(size, lengths=list(lengths))
    return {
        "Paddle": paddle.io.DataLoader(
            listed(samples), batch_size=size, shuffle=True, collate_fn=collate
        ),
        "transformers": torch.utils.data.DataLoader(
            samples, size, sampler=grouped, collate_fn=as_tensors(collate)
        ),
    }


def text_loaders():
    training = sentences.load()[0]
    lengths = [len(sentence["ids"]) for sentence in training]

    def collate(samples):
        ids = pad_loop([s["ids"] for s in samples], np.int64)
        labels = pad_loop([s["labels"] for s in samples], np.int64)
        return {"ids": ids, "labels": np.where(ids == sentences.PAD, -100, labels)}

    ours = by_length.loader_of(training, budget=int(32 * np.mean(lengths)))
    return {"ours": ours, **peers(training, lengths, 32, collate)}


def text_step(model):
    return lambda batch: model.learn(model.loss(batch["ids"], batch["labels"]))


def text():
    return Workload(text_loaders(), text_step(LanguageModel()))


class Utterances(TypedDict):
    x: Annotated[Tensor, Pad()]
    y: Tensor


class Lhotse:
    def __init__(self, samples, budget, collate):
        cuts = [dummy_cut(i, duration=len(sample["x"]) / 100) for i, sample in enumerate(samples)]
        self.index = {cut.id: i for i, cut in enumerate(cuts)}
        self.sampler = DynamicBucketingSampler(
            CutSet(cuts), max_duration=budget / 100, num_buckets=30, shuffle=True
        )
        self.samples, self.collate = samples, as_tensors(collate)

    def __iter__(self):
        self.sampler.set_epoch(self.sampler.epoch + 1)
        for cuts in self.sampler:
            yield self.collate([self.samples[self.index[cut.id]] for cut in cuts])


def speech():
    lengths = np.clip(rng.lognormal(5.3, 0.6, 800), 30, 1500).astype(int).tolist()
    samples = [{"x": floats(n, 40), "y": n % 10} for n in lengths]
    budget = int(16 * np.mean(lengths))

    def collate(batch):
        return {
            "x": pad_loop([s["x"] for s in batch], np.float32),
            "y": np.array([s["y"] for s in batch]),
        }

    sampler = LengthBatchSampler(lengths, budget=budget)
    loaders = {
        "ours": DataLoader(samples, batch_sampler=sampler, collate_fn=Collator(Utterances)),
        **peers(samples, lengths, 16, collate),
        "lhotse": Lhotse(samples, budget, collate),
    }
    frames = nn.Sequential(
        nn.Linear(40, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    step = classifier_step(frames, lambda logits: logits.mean(1))
    return Workload(loaders, lambda batch: step((batch["x"], batch["y"])))


class Photos(TypedDict):
    x: Annotated[Tensor, Pad(axis=(1, 2))]
    y: Tensor


def detection():
    """The sizes of multi-scale training on photos of either orientation, at an eighth."""
    short = rng.choice(range(60, 101, 4), 800)
    long = (short * rng.choice([1, 1.25, 4 / 3, 1.5, 1.66], len(short))).astype(int)
    sizes = np.where(rng.random((len(short), 1)) < 0.72, np.c_[short, long], np.c_[long, short])
    samples = [{"x": floats(3, *size), "y": i % 10} for i, size in enumerate(sizes)]

    def collate(batch):
        return {
            "x": pad_images_loop([s["x"] for s in batch], 1),
            "y": np.array([s["y"] for s in batch]),
        }

    sampler = LengthBatchSampler(sizes, batch_size=8)
    loaders = {
        "ours": DataLoader(samples, batch_sampler=sampler, collate_fn=Collator(Photos)),
        **peers(samples, sizes.prod(1).tolist(), 8, collate),
    }
    network = nn.Sequential(nn.Conv2D(3, 16, 3, 2), nn.ReLU(), nn.Conv2D(16, 10, 3, 2))
    step = classifier_step(network, lambda logits: logits.mean((2, 3)))
    return Workload(loaders, lambda batch: step((batch["x"], batch["y"])))


def quality(epochs=3):
    """What each way of batching the sentences pads, and what the model learns from it."""
    held_out = sentences.load()[1]
    lines = [
        f"| Batches | Steps | Padding | Held-out loss after {epochs} epochs |",
        "|---|--:|--:|--:|",
    ]
    for name, loader in text_loaders().items():
        np.random.seed(0), torch.manual_seed(0)
        model, cells, real = LanguageModel(), 0, 0
        for batch in (batch for _ in range(epochs) for batch in loader):
            text_step(model)(batch)
            ids = batch["ids"].numpy()
            cells, real = cells + ids.size, real + np.count_nonzero(ids)
        loss = by_length.held_out_loss(model, held_out)
        lines.append(f"| {name} | {len(loader)} | {1 - real / cells:.1%} | {loss:.3f} |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def planning():
    """Building a sampler and drawing one epoch."""
    table = Table(["ours", "transformers", "one stable sort"], {"speed-up": ["transformers"]})
    for count, name in ((10**6, "a million"), (10**7, "ten million")):
        lengths = np.clip(rng.lognormal(5.5, 0.9, count), 10, 4096).astype(int)
        given = lengths.tolist()
        for case, options in {
            "padded": {"budget": 12_000},
            "packed": {"budget": 4096, "packed": True},
        }.items():
            contestants = {
                "ours": lambda o=options, n=lengths: sum(map(len, LengthBatchSampler(n, **o))),
                "one stable sort": lambda n=lengths: np.argsort(n, kind="stable"),
            }
            if count == 10**6:
                contestants["transformers"] = lambda n=given: list(
                    LengthGroupedSampler(32, lengths=n)
                )
            table.add(f"{name}, {case}", race(contestants, 3 if count == 10**6 else 1, 0))
    return table
