"""Pickling mapped data by its file's name, where NumPy and Arrow would pickle all that it holds.

A worker that opens the file by name must find the very file that was mapped, so the name travels
with the file's inode.
"""

from __future__ import annotations

import io
import mmap
import os
import pickle
import sys
from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._errors import brief
from .._kinds import Kind, kind_of
from .._memory import Array
from .memory import bounds_of

_REPLACED = -1  # no file has this inode
_UNLINKED = " (deleted)"


class MappedFile(NamedTuple):
    """A file's name, and the inode that tells whether the name still leads to the same file."""

    path: str
    inode: int

    @staticmethod
    def at(path: str) -> MappedFile | None:
        return MappedFile(path, os.stat(path).st_ino) if os.path.isfile(path) else None

    def require_same(self) -> None:
        if os.stat(self.path).st_ino != self.inode:
            raise ValueError(
                f"the file {brief(self.path)} has been replaced since a Table's data was mapped "
                "from it, so this process would read other data. Open it and make the Table again."
            )

    def open(self) -> Array:
        self.require_same()
        return np.memmap(self.path, np.uint8, "r")


class _Mapping(NamedTuple):
    """The addresses from `start` to `end` show a file from `offset` on."""

    start: int
    end: int
    offset: int
    path: str


class Mappings:
    """The files that this process has mapped and not changed in private. Only Linux tells them."""

    def __init__(self) -> None:
        self._all: list[_Mapping] = []
        self._files: dict[str, MappedFile | None] = {}
        lines = Path("/proc/self/maps").read_bytes() if sys.platform == "linux" else b""
        for line in os.fsdecode(lines).split("\n"):
            if "/" in line:
                addresses, access, offset, _, _, path = line.split(maxsplit=5)
                start, end = (int(address, 16) for address in addresses.split("-"))
                if access[1] == "-" or access[3] == "s":
                    self._all.append(_Mapping(start, end, int(offset, 16), path))

    def find(self, start: int, end: int) -> tuple[MappedFile, int] | None:
        """The file that holds these bytes, and where in it they begin."""
        nth = bisect_right(self._all, start, key=attrgetter("start")) - 1
        if nth < 0 or not start < end <= (mapping := self._all[nth]).end:
            return None
        if mapping.path not in self._files:
            file = MappedFile.at(mapping.path.removesuffix(_UNLINKED))
            replaced = file and file.path != mapping.path
            self._files[mapping.path] = (
                file._replace(inode=_REPLACED) if file and replaced else file
            )
        file = self._files[mapping.path]
        return file and (file, mapping.offset + start - mapping.start)


class PortableArray:
    """Unpickles as the array. It travels by name, or as the smaller array of which it is a view."""

    def __init__(self, array: Array) -> None:
        self._array = array
        whole: Any = array
        holder: Any = array
        while holder is not None and holder.__class__ is not mmap.mmap:
            whole = holder if kind_of(holder) is Kind.ARRAY else whole
            holder = getattr(holder, "base", None)  # a sliding window's is no array
        self._whole: Array = whole
        is_named = holder is not None and getattr(whole, "filename", None) and whole.mode != "c"
        self._file = MappedFile.at(str(whole.filename)) if is_named else None

    def __reduce__(self) -> tuple[Any, ...]:
        array, whole = self._array, self._whole
        layout, (low, high) = (array.shape, array.dtype, array.strides), bounds_of(array)
        if array.size and (found := self._in_file(low, high)):
            return _from_file, (found[0], found[1] + array.ctypes.data - low, *layout)
        start, end = bounds_of(whole)
        if whole.nbytes < array.nbytes and whole.flags.forc and start <= low and high <= end:
            data = np.asarray(whole).ravel("K").view(np.uint8)
            return _from_bytes, (data, array.ctypes.data - start, *layout)
        return np.asarray, (np.asarray(array),)

    def _in_file(self, low: int, high: int) -> tuple[MappedFile, int] | None:
        whole: Any = self._whole
        if whole.flags.owndata:
            return None
        if found := Mappings().find(low, high):
            return found
        if self._file and os.path.exists(self._file.path):
            return self._file, whole.offset + low - whole.ctypes.data
        return None


def _from_bytes(data: Array, offset: int, shape: Any, dtype: Any, strides: Any) -> Array:
    return np.ndarray(shape, dtype, data, offset, strides)


def _from_file(file: MappedFile, *layout: Any) -> Array:
    return _from_bytes(file.open(), *layout)


class PortableArrow:
    """Holds Arrow's `data`. Its buffers travel by name, or else once each.

    Arrow would pickle a buffer again for every chunk that is a slice of it.
    """

    def __init__(self, data: Any) -> None:
        self.data = data

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        pickler = _BufferPickler(file)
        pickler.dump(self.data)
        return _from_buffers, (file.getvalue(), pickler.buffers)


class _BufferPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.buffers: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._mappings, self._buffer = Mappings(), sys.modules["pyarrow"].Buffer

    def persistent_id(self, obj: Any) -> object:
        if not isinstance(obj, self._buffer):
            return None
        if found := self._mappings.find(obj.address, obj.address + obj.size):
            return (*found, obj.size)
        number = self._numbers.setdefault(obj.address, len(self.buffers))
        if number == len(self.buffers) or obj.size > self.buffers[number].size:
            self.buffers[number : number + 1] = [obj]
        return number


class _BufferUnpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, buffers: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._buffers, self._opened = buffers, dict[MappedFile, Any]()

    def persistent_load(self, pid: Any) -> Any:
        if isinstance(pid, int):
            return self._buffers[pid]
        file, offset, size = pid
        if file not in self._opened:
            self._opened[file] = sys.modules["pyarrow"].py_buffer(file.open())
        return self._opened[file].slice(offset, size)


def _from_buffers(pickled: bytes, buffers: list[Any]) -> PortableArrow:
    return PortableArrow(_BufferUnpickler(pickled, buffers).load())


class SameFiles:
    """Raises as it is unpickled, if a file has been replaced since `table` was mapped from it.

    Where the system does not tell what is mapped, the files are those now at the `paths`.
    """

    def __init__(self, paths: Iterable[str], table: Any) -> None:
        self._files = {file for path in paths if (file := MappedFile.at(path))}
        self._table = table

    def __getstate__(self) -> dict[str, Any]:
        files, mappings = set(self._files), Mappings()
        for column in self._table.columns[:1] if self._table is not None and files else ():
            for chunk in column.iterchunks():
                for buffer in filter(None, chunk.buffers()):
                    if found := mappings.find(buffer.address, buffer.address + buffer.size):
                        files.add(found[0])
        return {"_files": files, "_table": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for file in self._files:
            file.require_same()
