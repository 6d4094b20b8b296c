"""Join small graphs into one large graph, with the edges renumbered."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from paddle import Tensor

from paddle_collate import Collator, Concat, Offsets


class Graph(NamedTuple):
    nodes: NDArray[np.float32]
    edges: list[tuple[int, int]]
    label: int


class Batch(NamedTuple):
    nodes: Annotated[Tensor, Concat()]
    edges: Annotated[Tensor, Concat(shift_by="nodes")]
    node_offsets: Annotated[Tensor, Offsets("nodes")]
    label: Tensor


def main() -> None:
    line = Graph(np.ones((2, 8), np.float32), [(0, 1)], label=0)
    triangle = Graph(np.ones((3, 8), np.float32), [(0, 1), (1, 2), (2, 0)], label=1)
    batch = Collator(Batch)([line, triangle])
    print(batch.edges.numpy().tolist(), batch.node_offsets.numpy().tolist())


if __name__ == "__main__":
    main()
