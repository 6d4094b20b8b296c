"""The headline: whole epochs with a real Paddle step that reads every batch."""

import statistics
from operator import itemgetter

import numpy as np
import paddle
import torch
from paddle import nn

from examples import by_length, sentences
from examples.language_model import LanguageModel

from . import feeding, ragged, tables
from .harness import Results, duration, line
from .tuning import AS_IT_COMES, compete


def classifier(*layers, inputs=tuple, pool=lambda logits: logits):
    """A training step. `inputs` gives a batch's features and labels."""
    network = nn.Sequential(*layers)
    optimizer = paddle.optimizer.SGD(0.01, parameters=network.parameters())

    def step(batch):
        features, labels = inputs(batch)
        paddle.nn.functional.cross_entropy(pool(network(features)), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    return step


def small_network(features=32, **options):
    return classifier(nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, 10), **options)


def wide_network():
    """Its products release the GIL, so a loader's thread can read meanwhile."""
    return classifier(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 256), nn.Linear(256, 10))


def on_frames():
    layers = nn.Linear(40, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    return classifier(*layers, inputs=itemgetter("x", "y"), pool=lambda logits: logits.mean(1))


def on_photos():
    layers = nn.Conv2D(3, 16, 3, 2), nn.ReLU(), nn.Conv2D(16, 10, 3, 2)
    return classifier(*layers, inputs=itemgetter("x", "y"), pool=lambda logits: logits.mean((2, 3)))


def on_thumbnails():
    def inputs(batch):
        return batch[0][:, ::32, ::32].flatten(1).astype("float32") / 255, batch[1]

    return small_network(147, inputs=inputs)


def on_text(model):
    return lambda batch: model.learn(model.loss(batch["ids"], batch["labels"]))


WORKLOADS = {
    "sentences, a transformer": lambda: (ragged.text(), on_text(LanguageModel())),
    "speech-like frames": lambda: (ragged.speech(), on_frames()),
    "detection-like images": lambda: (ragged.detection(), on_photos()),
    "`TensorDataset`, a small network": lambda: (tables.tensor_dataset(), small_network()),
    "a dataset class, no workers": lambda: (feeding.feature_rows(0, 200), small_network()),
    "the same, a wide network": lambda: (feeding.feature_rows(0, 100), wide_network()),
    "uneven samples, 8 workers": lambda: (feeding.uneven(0.01, 0.1), small_network()),
    "waiting on I/O, 32 workers": lambda: (feeding.waiting_on_io(), small_network()),
    "JPEG decoding, 2 workers": lambda: (feeding.decoding(), on_thumbnails()),
}


def table():
    results = Results("we wait", "it waits")
    for case, make in WORKLOADS.items():
        contest, step = make()

        def epoch(loader, step=step):
            for batch in loader:
                step(batch)

        paddles, best, alone = compete(contest, epoch, rounds=5, time_alone=True)
        waits = (best.ours - alone[0], best.theirs - alone[1])
        results.add(case, paddles, best, *(duration(wait) if wait > 0 else "0" for wait in waits))
    return results


def quality(epochs=3, seeds=5):
    """What each way of batching the sentences pads, and what the model learns from it."""
    held_out, losses, counts = sentences.load()[1], {}, {}
    for seed in range(seeds):
        ours, peers = ragged.text(seed)
        for name, make in ({"ours": ours[AS_IT_COMES]} | peers).items():
            np.random.seed(seed), torch.manual_seed(seed)
            loader, model = make(), LanguageModel(seed=seed)
            count = counts.setdefault(name, np.zeros(3))
            for batch in (batch for _ in range(epochs) for batch in loader):
                on_text(model)(batch)
                ids = batch["ids"].numpy()
                count += 1, ids.size, np.count_nonzero(ids)
            losses.setdefault(name, []).append(by_length.held_out_loss(model, held_out))
    head = ["Batches", "Steps", "Padding", "Held-out loss: mean ± s.d.", "Best and worst seed"]
    lines = [line(head), "|---|--:|--:|--:|--:|"]
    for name, (steps, cells, real) in counts.items():
        own = losses[name]
        spread = f"{statistics.mean(own):.3f} ± {statistics.stdev(own):.3f}"
        shares = f"{steps / epochs / seeds:.0f}", f"{1 - real / cells:.1%}"
        lines.append(line([name, *shares, spread, f"{min(own):.3f} to {max(own):.3f}"]))
    return "\n".join(lines)
