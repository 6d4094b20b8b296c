"""Ragged data, where most of what a model computes can be padding."""

import functools
from typing import Annotated, TypedDict

import numpy as np
import paddle
from lhotse import CutSet
from lhotse.dataset import DynamicBucketingSampler
from lhotse.testing.dummies import dummy_cut
from paddle import Tensor
from transformers.trainer_pt_utils import LengthGroupedSampler

from examples import by_length, sentences
from paddle_collate import Collator, DataLoader, LengthBatchSampler, Pad

from .data import Cycled, floats, pad_images_loop, pad_loop, rng
from .peers import Epochs, of_torch
from .tuning import AS_IT_COMES, PADDLE, Contest


def lhotse(samples, lengths, by_hand, buckets, seed, **limit):
    """Its buckets take any length as a duration. Buffering all samples gives it the best ones."""
    cuts = [dummy_cut(index, duration=length) for index, length in enumerate(lengths)]
    sample_of = {cut.id: sample for cut, sample in zip(cuts, samples)}
    options = {"num_buckets": buckets, "shuffle": True, "seed": seed, "buffer_size": len(cuts)}
    sampler = DynamicBucketingSampler(CutSet(cuts), **options, **limit)

    def begin():
        sampler.set_epoch(sampler.epoch + 1)
        return (by_hand([sample_of[cut.id] for cut in batch]) for batch in sampler)

    return Epochs(begin)


def contest(samples, sizes, size, collator, by_hand, by_budget=True, seed=0):
    """All batches hold `size` samples, or `by_budget` as many cells as `size` average ones."""
    lengths = np.reshape(sizes, (len(samples), -1)).prod(1).tolist()
    budget = int(size * np.mean(lengths))
    limit = {"budget": budget} if by_budget else {"batch_size": size}
    sampler = LengthBatchSampler(sizes, seed=seed, **limit)
    ours = functools.partial(DataLoader, samples, batch_sampler=sampler, collate_fn=collator)
    options = {"batch_size": size, "collate_fn": by_hand}
    grouped = LengthGroupedSampler(size, lengths=lengths)
    peers = {
        PADDLE: functools.partial(paddle.io.DataLoader, Cycled(samples), shuffle=True, **options),
        "transformers": functools.partial(of_torch, samples, sampler=grouped, **options),
    }
    limit = {"max_duration": budget} if by_budget else {"max_cuts": size}
    for buckets in (10, 30):
        peers[f"Lhotse, {buckets} buckets"] = functools.partial(
            lhotse, samples, lengths, by_hand, buckets, seed, **limit
        )
    if np.ndim(sizes) > 1:  # as detectors do, keep portrait and landscape images apart
        keys = [area + max(lengths) * int(h > w) for area, (h, w) in zip(lengths, sizes)]
        apart = LengthGroupedSampler(size, lengths=keys)
        peers["transformers, by orientation"] = lambda: of_torch(samples, sampler=apart, **options)
        peers["Lhotse, 30 buckets, by orientation"] = functools.partial(
            lhotse, samples, keys, by_hand, 30, seed, **limit
        )
    return Contest({AS_IT_COMES: ours}, peers)


def text(seed=0):
    samples = sentences.load()[0]

    def by_hand(batch):
        ids = pad_loop([s["ids"] for s in batch], np.int64)
        labels = pad_loop([s["labels"] for s in batch], np.int64)
        return {"ids": ids, "labels": np.where(ids == sentences.PAD, -100, labels)}

    lengths = [len(sample["ids"]) for sample in samples]
    return contest(samples, lengths, 32, Collator(by_length.Batch), by_hand, seed=seed)


class Utterances(TypedDict):
    x: Annotated[Tensor, Pad()]
    y: Tensor


def speech():
    lengths = np.clip(rng.lognormal(5.3, 0.6, 800), 30, 1500).astype(int).tolist()
    samples = [{"x": floats(n, 40), "y": n % 10} for n in lengths]

    def by_hand(batch):
        frames = pad_loop([s["x"] for s in batch], np.float32)
        return {"x": frames, "y": np.array([s["y"] for s in batch])}

    return contest(samples, lengths, 16, Collator(Utterances), by_hand)


class Photos(TypedDict):
    x: Annotated[Tensor, Pad(axis=(1, 2))]
    y: Tensor


def detection():
    """The sizes of multi-scale training on photos of either orientation, at an eighth."""
    short = rng.choice(range(60, 101, 4), 800)
    long = (short * rng.choice([1, 1.25, 4 / 3, 1.5, 1.66], len(short))).astype(int)
    sizes = np.where(rng.random((len(short), 1)) < 0.72, np.c_[short, long], np.c_[long, short])
    samples = [{"x": floats(3, *size), "y": i % 10} for i, size in enumerate(sizes)]

    def by_hand(batch):
        images = pad_images_loop([s["x"] for s in batch], 1)
        return {"x": images, "y": np.array([s["y"] for s in batch])}

    return contest(samples, sizes, 8, Collator(Photos), by_hand, by_budget=False)
