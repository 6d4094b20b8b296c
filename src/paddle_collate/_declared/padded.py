"""Padded fields: sharing a size, the masks that describe them, and cropping them again."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._containers import PerSample
from .._default.split import rows_of
from .._errors import CollateError, CollateValueError, format_path, renumber
from .._kernels.casts import cast
from .._kernels.crop import Cropper
from .._kernels.extents import Extent, lengths_of, mask_of
from .._kernels.gathered import by_column
from .._kernels.numbers import BOOL
from .._kernels.operands import values_of
from .._kernels.pad import Padder
from .._kernels.ragged import bounding_shape
from .._kinds import Kind, classes_of, kind_of
from .._memory import Array, DType
from .fields import Field, Layouts, Measured, Splitting, axes_alike, layout_of
from .shapes import Path
from .targets import Target


@dataclass(frozen=True, slots=True)
class _Rank:
    """The key, in a batch's layouts, of the rank of a field's samples."""

    path: Path


@dataclass
class Padded(Field):
    """A field with the rule `Pad`. It leaves its `Extent` in the layouts, under `path`."""

    path: Path
    target: Target
    padder: Padder
    like: Padded | None = None
    mask: Measured | None = None
    lengths: Measured | None = None
    has_axis: bool = True  # whether its rule names the axes
    # Set once all fields are linked.
    shares_size: bool = False
    relies_on: Padded | None = None  # the field whose lengths its samples must have
    # With `like=` and no `axis`, a field takes its axes from a `model` that pads several. Beside an
    # image (C, H, W), `padder` then pads a label (H, W), and `as_model` pads a second image.
    model: Padded | None = None
    as_model: Padder | None = None
    is_model: bool = False

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        floors = self.floors(layouts) if self.shares_size else None
        padder = self._padder_of(samples, layouts) if self.model else self.padder
        try:
            batch, extent = padder.pad(samples, self.target.dtype, floors)
        except CollateError as error:
            raise self.target.shapes.blamed(error, samples, layouts, padder.joining) from None
        if self.relies_on:
            self._require_same(extent, layout_of(self.relies_on.path, self.relies_on.path, layouts))
        layouts[self.path] = extent
        if floors is not None:
            layouts.update(zip(padder.sizes, extent.sizes))
        if self.is_model:
            layouts[_Rank(self.path)] = _rank_of(samples)
        return self.target.finish(batch, samples, layouts, padder.joining)

    def floors(self, layouts: Layouts) -> list[int]:
        """The least size of each padded axis, so that the fields which share it fit too."""
        if self.like:
            layout_of(self.like.path, self.like.path, layouts)
        return [layouts.get(size, 0) for size in self.padder.sizes]

    def reserve_size(self, samples: Sequence[Any], layouts: Layouts) -> None:
        """Before any field is padded: make the shared size hold these samples."""
        padder = self.padder_for(_rank_of(samples)) if self.model else self.padder
        for size, along in zip(padder.sizes, padder.lengths(samples)):
            layouts[size] = max(max(along, default=0), layouts.get(size, 0))

    def padder_for(self, rank: int | None) -> Padder:
        """For samples of that rank, if it is known."""
        return (
            self.as_model
            if self.as_model and rank not in (None, len(self.padder.axes))
            else self.padder
        )

    def _padder_of(self, samples: Sequence[Any], layouts: Layouts) -> Padder:
        assert self.model
        rank, theirs = _rank_of(samples), layouts[_Rank(self.model.path)]
        if rank is None:  # empty lists do not tell it
            return self.padder_for(self.target.shapes.sample_rank(self.padder.joining))
        if rank != len(self.padder.axes) and (
            rank < len(self.padder.axes) or theirs not in (None, rank)
        ):
            raise CollateValueError(
                f"the field's samples have {rank} axes, but it is padded like "
                f"{format_path(self.model.path)}, which pads {len(self.padder.axes)} of "
                f"{theirs or 'its'} axes",
                "Say which to pad with Pad(axis=...); they pair up with that field's last ones. "
                "To share another of its sizes, drop like=, and name the size in both shapes.",
            )
        return self.padder_for(rank)

    def _require_same(self, extent: Extent, theirs: Extent) -> None:
        assert self.relies_on
        owners: Sequence[int] = range(len(extent.lengths[0]))
        paired = min(len(extent.axes), len(theirs.axes))
        while True:
            both = ((each.uncut or each.lengths)[-paired:] for each in (extent, theirs))
            for own, other in zip(*both):
                for i in range(len(own)) if own != other else ():
                    # A sample with no instances has no size to compare.
                    if own[i] != other[i] and all(along[i] for along in extent.lengths[:-paired]):
                        raise self._unequal(own[i], other[i], owners[i])
            if not (extent.rows and theirs.rows and len(extent.axes) == len(theirs.axes)):
                return
            owners = np.repeat(owners, extent.lengths[extent.axes.index(0)]).tolist()
            extent, theirs, paired = extent.rows, theirs.rows, paired - 1

    def _unequal(self, own: int, other: int, sample: int) -> CollateError:
        assert self.relies_on
        return CollateValueError(
            f"has length {own}, but {other} in {format_path(self.relies_on.path)}, "
            "which it is padded like",
            "If they may differ, give this field a Mask() or Lengths() of its own.",
            sample,
        )

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        value = self.target.squeezed(value)
        padder = self.padder_for(value.ndim - 1)
        return self._crop(
            value, [axis % (value.ndim - 1) for axis in padder.axes], padder, splitting
        )

    def split_alike(self, value: Any, splitting: Splitting, own: Any) -> list[Any] | None:
        own = None if own is None else self.target.squeezed(own)
        rank = (value if own is None else own).ndim - 1
        padder = self.padder_for(rank)
        axes = axes_alike(padder.axes, rank, value.ndim - 1)
        image = splitting.at(self.model.path) if self.model else None
        if self.model and image is not None and value.ndim - 1 > rank == len(axes):
            # A label (H, W) does not show where the classes of its logits are, but its image does.
            image_rank = self.model.target.squeezed(image).ndim - 1
            axes = axes_alike(self.model.padder.axes, image_rank, value.ndim - 1)
        sizes = [value.shape[axis + 1] for axis in axes]
        if own is not None and sizes != [own.shape[axis % rank + 1] for axis in padder.axes]:
            raise CollateValueError(
                f"the field has shape {tuple(value.shape)}, so it is not padded like "
                f"{format_path(self.path)}, which has {tuple(own.shape)}"
            )
        source = self.relies_on or self
        if splitting.values(source.lengths) is None and splitting.values(source.mask) is None:
            raise CollateValueError(
                f"the batch does not say where the padding of {format_path(self.path)} begins",
                "Add a field with Mask() or Lengths() of it to the declaration.",
            )
        return self._crop(value, axes, padder, splitting, own)

    def _crop(
        self, value: Any, axes: list[int], padder: Padder, splitting: Splitting, own: Any = None
    ) -> list[Any]:
        source = self.relies_on or self
        lengths = splitting.values(source.lengths)
        # With two axes, only a mask tells rows from axes for certain.
        exact = lengths is not None and not (source.padder.takes_rows and source.mask)
        mask = None if exact else splitting.values(source.mask)
        measure = lengths if mask is None else mask
        if measure is None:
            return rows_of(value, True)
        count = len(source.padder.axes)
        takes_rows = padder.takes_rows and count == len(axes) and min(axes) == 0
        cropper = Cropper(axes[-count:], self.padder.left, takes_rows, self.padder.fill, own)
        if count <= len(axes):
            return (
                cropper.by_lengths(value, measure) if mask is None else cropper.by_mask(value, mask)
            )
        return cropper.boxes(value, source.extents(measure, mask is not None)[-len(axes) :])

    def extents(self, measure: Array, is_mask: bool) -> list[list[int]]:
        """Each sample's length on each padded axis, from this field's mask or lengths."""
        if is_mask:
            axes = self.padder.axes
            return Cropper(axes, self.padder.left, False, self.padder.fill).reaches(measure)
        by_axis: list[list[int]] = measure.reshape(len(measure), -1).T.astype(int).tolist()
        return by_axis


class PaddedEach(Padded):
    """`list[Annotated[Tensor, Pad(like=...)]]`: one padded entry per sample."""

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        floors, entries = self.floors(layouts), PerSample[Any]()
        source = self.relies_on
        theirs = source and layout_of(source.path, source.path, layouts)
        for position, sample in enumerate(samples):
            try:
                padder = self._padder_of([sample], layouts) if self.model else self.padder
                batch, extent = padder.pad([sample], self.target.dtype, floors)
                if theirs and 0 not in bounding_shape(sample):
                    lengths = [
                        along[position : position + 1] for along in theirs.uncut or theirs.lengths
                    ]
                    self._require_same(
                        extent, theirs._replace(lengths=lengths, rows=None, uncut=None)
                    )
                entries.append(
                    self.target.finish(
                        batch[0], [sample], layouts, padder.joining._replace(stacks=False)
                    )
                )
            except CollateError as error:
                renumber(error, [position])
                raise
        return entries

    def split(self, value: Any, splitting: Splitting) -> list[Any] | None:
        source, entries = self.relies_on, list(map(self.target.squeezed, value))
        if source is None:
            return entries
        lengths = splitting.values(source.lengths)
        measure = splitting.values(source.mask) if lengths is None else lengths
        if measure is None:
            return entries
        count = min(len(self.padder.axes), len(source.padder.axes))
        extents = source.extents(measure, lengths is None)[-count:]
        parts: list[Any] = []
        for position, entry in enumerate(entries):
            axes = [axis % entry.ndim for axis in self.padder_for(entry.ndim).axes[-count:]]
            cropper = Cropper(axes, self.padder.left, False, self.padder.fill)
            own = [along[position : position + 1] for along in extents]
            parts += cropper.boxes(entry.reshape([1, *entry.shape]), own)
        return parts

    def split_alike(self, value: Any, splitting: Splitting, own: Any) -> list[Any] | None:
        return self.split(value, splitting)


@dataclass
class Masked(Measured):
    """A mask. Its `samples` are the samples' own masks, with None for each that has none."""

    padded: Padded | None = None
    reads_own_masks = True

    def collate(self, samples: Sequence[Any], layouts: Layouts) -> Any:
        extent: Extent = layout_of(self.source, self.source, layouts)
        mask = mask_of(extent, BOOL if self.target.dtype is None else self.target.dtype)
        if samples and not extent.uncut and (flags := _flags_of(samples, extent)) is not None:
            if 0 in flags:
                mask[mask != 0] = np.frombuffer(flags, np.uint8) != 0
        elif samples and (bringing := [i for i, own in enumerate(samples) if own is not None]):
            try:
                kept = self._own_masks([samples[i] for i in bringing], bringing, extent)
            except CollateError as error:
                renumber(error, bringing)
                raise
            mask[bringing if len(bringing) < len(samples) else ...] *= kept
        return self.target.finish(mask, (), layouts)

    def _own_masks(self, masks: list[Any], owners: list[int], extent: Extent) -> Array:
        assert self.padded
        order = sorted(range(len(extent.axes)), key=extent.axes.__getitem__)
        padder = dataclasses.replace(
            self.padded.padder,
            value=False,
            axes=tuple(range(len(order))),
            sizes=tuple(self.padded.padder.sizes[nth] for nth in order),
            _fills={},
        )
        batch, own = padder.pad(masks, None, [extent.sizes[nth] for nth in order])
        for nth, along in zip(order, own.uncut or own.lengths):
            for i, (length, owner) in enumerate(zip(along, owners)):
                if (
                    length != (extent.uncut or extent.lengths)[nth][owner]
                    or batch.ndim != len(order) + 1
                ):
                    raise CollateValueError(
                        f"brings a mask of shape {bounding_shape(masks[i])}, which is not the "
                        f"shape of its {format_path(self.source)}",
                        "If that field is no such mask, give the Mask() another name.",
                        i,
                    )
        values = values_of(batch) if kind_of(batch) is Kind.TENSOR else batch
        kept: Array = values != 0
        return kept


def _rank_of(samples: Sequence[Any]) -> int | None:
    """None if all are empty lists. A list that ends in empty ones may hide further axes."""
    rank = None
    for shape in map(bounding_shape, samples):
        if 0 not in shape:
            return len(shape)
        rank = rank if shape == (0,) else max(rank or 0, len(shape))
    return rank


def _flags_of(masks: Sequence[Any], extent: Extent) -> bytearray | None:
    """The usual own masks, lists of small ints that need no cutting, as one run of bytes."""
    if lengths := by_column(masks).lengths():
        values = by_column(masks).joined(None) if [lengths] == list(extent.lengths) else None
        return None if values is None or values.ndim > 1 else bytearray((values != 0).data)
    if classes_of(masks) == {list} and [list(map(len, masks))] == list(extent.lengths):
        with contextlib.suppress(TypeError, ValueError):
            return bytearray().join(map(bytearray, masks))
    return None


def padded_lengths(extent: Extent, dtype: DType | None) -> Array:
    lengths = lengths_of(extent)
    return lengths if dtype is None else cast(lengths, dtype)
