"""A small transformer that predicts the next word, and its training step."""

from typing import Any

import paddle
import paddle.distributed as dist
from paddle import Tensor, nn

from examples.sentences import LONGEST, VOCABULARY

WIDTH = 64


class Network(nn.Layer):
    def __init__(self, activation: str) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Embedding(LONGEST, WIDTH)
        self.layer = nn.TransformerEncoderLayer(
            WIDTH, 4, 2 * WIDTH, dropout=0.0, activation=activation
        )
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, *inputs: Any, **_: Any) -> Tensor:
        """From ids, positions and segments to logits. A token sees only its own segment's past."""
        ids, positions, segments = inputs
        order = paddle.arange(len(ids[0]))
        visible: Any = order[:, None] >= order[None, :]
        if segments is not None:
            visible = (visible & (segments[..., :, None] == segments[..., None, :])).unsqueeze(-3)
        embedded = self.words(ids) + self.places(order if positions is None else positions)
        logits: Tensor = self.head(self.layer(embedded, (visible.astype("float32") - 1) * 1e9))
        return logits


class LanguageModel:
    """On several ranks, each gradient is the mean of the ranks' own."""

    def __init__(self, activation: str = "relu", epsilon: float = 1e-8, seed: int = 0) -> None:
        paddle.seed(seed)
        self.network = Network(activation)
        self._run = paddle.DataParallel(self.network) if dist.get_world_size() > 1 else self.network
        parameters = self.network.parameters()
        self.optimizer = paddle.optimizer.Adam(0.003, epsilon=epsilon, parameters=parameters)

    def loss(
        self,
        ids: Tensor,
        labels: Tensor,
        positions: Tensor | None = None,
        segments: Tensor | None = None,
        tokens: float | None = None,
    ) -> Tensor:
        """The sum over the labels that are not -100, divided by `tokens` or by their number."""
        logits = self._run(ids, positions, segments)
        if tokens is None:
            return nn.functional.cross_entropy(logits, labels)
        return nn.functional.cross_entropy(logits, labels, reduction="sum") / tokens

    def learn(self, loss: Tensor) -> None:
        loss.backward()
        self.update()

    def update(self) -> None:
        self.optimizer.step()
        self.optimizer.clear_grad()
