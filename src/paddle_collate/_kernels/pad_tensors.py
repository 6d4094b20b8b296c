"""Padding Tensors with Paddle's own operations, which keep the graph, the device and bfloat16."""

from __future__ import annotations

from .._compat.paddle import paddle
from .._devices import Tensor, move
from .extents import Extent


def pad_tensors(tensors: list[Tensor], extent: Extent, fill: Tensor) -> Tensor:
    library, fill = paddle(), move(fill, tensors[0].place)
    padded: list[Tensor] = []
    for tensor in tensors:
        for axis, size in zip(extent.axes, extent.sizes):
            gap = list(tensor.shape)
            if gap[axis] < size:
                gap[axis] = size - gap[axis]
                if 0 in tensor.shape:  # Paddle's concat mishandles these
                    gap[axis] = size
                    tensor = library.zeros(gap, fill.dtype) if 0 in gap else fill.expand(gap)
                else:
                    pieces = [tensor, fill.expand(gap)]
                    tensor = library.concat(pieces[::-1] if extent.left else pieces, axis)
        padded.append(tensor)
    return library.stack(padded)
