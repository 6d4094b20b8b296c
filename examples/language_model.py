"""A small transformer that predicts the next word, and its training step."""

from typing import Any

import paddle
from paddle import Tensor, nn

from examples.sentences import LONGEST, VOCABULARY

WIDTH = 64


class LanguageModel:
    def __init__(self) -> None:
        paddle.seed(0)
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Embedding(LONGEST, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0.0)
        self.head = nn.Linear(WIDTH, VOCABULARY)
        self.parts = nn.LayerList([self.words, self.places, self.layer, self.head])
        self.optimizer = paddle.optimizer.Adam(0.003, parameters=self.parts.parameters())

    def loss(
        self,
        ids: Tensor,
        labels: Tensor,
        positions: Tensor | None = None,
        segments: Tensor | None = None,
    ) -> Tensor:
        """The mean over the labels that are not -100. A token sees only its own segment's past."""
        order = paddle.arange(len(ids[0]))
        visible: Any = order[:, None] >= order[None, :]
        if segments is not None:
            visible = visible & (segments[:, None] == segments[None, :])
        inputs = self.words(ids) + self.places(order if positions is None else positions)
        hidden = self.layer(inputs, (visible.astype("float32") - 1) * 1e9)
        return nn.functional.cross_entropy(self.head(hidden), labels)

    def learn(self, loss: Tensor) -> None:
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad()
