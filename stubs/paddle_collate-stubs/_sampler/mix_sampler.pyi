from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsFloat, SupportsIndex, overload

from numpy.typing import NDArray
from paddle import Tensor
from paddle.io import Sampler

class MixSampler(Sampler[int]):
    epoch: int
    @overload
    def __init__(
        self,
        *,
        sizes: Iterable[SupportsIndex] | Tensor,
        labels: None = None,
        weights: Sequence[SupportsFloat] | NDArray[Any] | Tensor | None = None,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> None: ...
    @overload
    def __init__(
        self,
        *,
        sizes: None = None,
        labels: Iterable[Hashable] | Iterable[NDArray[Any]] | Tensor,
        weights: Mapping[Any, SupportsFloat] | None = None,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[int]: ...
    def set_epoch(self, epoch: int) -> None: ...
