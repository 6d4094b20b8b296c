"""Writing the survey as a Python module. Keys enter it only as literals or plain names."""

from __future__ import annotations

import keyword
import re
from typing import Any

import numpy as np

from .._errors import brief
from .._kernels.casts import promote
from .._paddle import TENSOR_DTYPES, tensor_dtype
from .findings import odd_traits, usual_keys, usual_trait
from .survey import FieldSurvey

_IMPORTS = (
    ("typing", ("Annotated", "Any", "TypedDict")),
    ("numpy.typing", ("NDArray",)),
    ("paddle", ("Tensor",)),
    ("paddle_collate", ("From", "Pad", "Stack")),
)
_BUILTINS = frozenset({"str", "bytes", "int", "float", "bool", "None"})


def declaration(root: FieldSurvey) -> str:
    writer = _Writer()
    root_type = writer.annotation(root, "Batch", is_sample=True)
    if root_type != "Batch":
        writer.definitions.append(f"Batch = {root_type}")
    body = "\n\n\n".join(writer.definitions)
    words = set(re.findall(r"\w+", " ".join(writer.used)))
    lines = [
        f"from {module} import {', '.join(used)}"
        for module, names in _IMPORTS
        if (used := [name for name in names if name in words])
    ]
    header = '"""A batch for paddle_collate.Collator. Add Mask() or Lengths() for padded fields."""'
    return "\n\n".join(filter(None, [header, "\n".join(lines)])) + f"\n\n\n{body}\n"


class _Writer:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self.used: list[str] = []  # the code written so far, without the keys
        self._classes = 0

    def annotation(
        self, field: FieldSurvey, name: str | None = None, is_sample: bool = False, key: str = ""
    ) -> str:
        """`key` is the code of a From() rule, if the field needs one."""
        form, rule = self._form(field, name, is_sample)
        rules = ", ".join(filter(None, [key, rule]))
        self.used += [form, rule, "From" * bool(key), "Annotated" * bool(rules)]
        return f"Annotated[{form}, {rules}]" if rules else form

    def _form(self, field: FieldSurvey, name: str | None, is_sample: bool) -> tuple[str, str]:
        usual = usual_trait(field)
        odd = [trait for trait, _ in odd_traits(field, is_sample)]
        if usual is None:
            return "list[list[Any]]" if set(field.types) == {"list"} else "list[Any]", ""
        if is_sample:  # odd samples are reported; skip_none drops those that are None
            odd = [trait for trait in odd if trait and trait.group == usual.group]
        if usual.group == "fields" and all(not t or t.group == "fields" for t in odd):
            return self._typed_dict(field, name), ""
        if usual.group == "positions" and (is_sample or not odd):
            parts = [
                self.annotation(field.children.get(i, FieldSurvey())) for i in usual_keys(usual)
            ]
            return f"tuple[{', '.join(parts)}]", ""
        if usual.group == "numbers" and not odd and "object" not in field.dtypes:
            return _array(field, usual.detail)
        if usual.group == "list" and set(field.types) == {"list"}:
            return f"list[list[{_union(field.entry_types)}]]", ""
        return f"list[{_union(set(field.types))}]", ""

    def _typed_dict(self, field: FieldSurvey, name: str | None) -> str:
        if name is None:
            self._classes += 1
            name = f"Part{self._classes}"
        records = sum(
            t.count for trait, t in field.traits.items() if not trait or trait.group == "fields"
        )
        entries: dict[str, str] = {}
        notes = ""
        for key, child in field.children.items():
            if child.count < records:
                notes += f"# Left out, since only some samples have it: {brief(key)}\n"
            elif isinstance(key, str) and key:  # pyright refuses an empty name
                entries[str.__str__(key)] = self.annotation(child)
            elif (literal := _literal(key)) is None:
                notes += f"# Left out, since its key has no literal: {brief(key)}\n"
            else:
                label = f"field_{literal}"
                while label in field.children or label in entries:
                    label += "_"
                entries[label] = self.annotation(child, key=f"From({literal})")
        self.used.append("TypedDict")
        if entries and all(map(_is_plain_name, entries)):
            lines = [f"    {key}: {form}" for key, form in entries.items()]
            self.definitions.append("\n".join([f"{notes}class {name}(TypedDict):", *lines]))
        else:
            lines = [f"        {key!r}: {form}," for key, form in entries.items()]
            start = f'{notes}{name} = TypedDict(\n    "{name}",\n    {{'
            self.definitions.append("\n".join([start, *lines, "    },\n)"]))
        return name


def _array(field: FieldSurvey, rank: int) -> tuple[str, str]:
    shapes = field.shapes[rank]
    axes = tuple(axis for axis in range(rank) if shapes.least[axis] != shapes.most[axis])
    if field.empty_lists.count and not axes:
        axes = (0,)
    options = [f"axis={axes[0] if len(axes) == 1 else axes}"] if axes not in ((), (0,)) else []
    dtypes: set[Any] = {np.dtype(name) for name in field.dtypes - {"bfloat16"}}
    dtype = promote(dtypes) if dtypes else None
    fits = dtype is None or (tensor_dtype(dtype) is not None and dtype.name != "uint64")
    # Otherwise the dtype would depend on which samples meet in a batch.
    if dtype in TENSOR_DTYPES and (len(field.dtypes) > 1 or field.empty_lists.count):
        options.append(f'dtype="{dtype}"')
    rule = f"{'Pad' if axes else 'Stack'}({', '.join(options)})" if axes or options else ""
    return ("Tensor" if fits and "MaskedArray" not in field.types else "NDArray[Any]"), rule


def _union(names: set[str]) -> str:
    if not names or not names <= _BUILTINS:
        return "Any"
    return " | ".join(sorted(names, key=lambda name: (name == "None", name)))


def _literal(key: Any) -> str | None:
    if key.__class__ is tuple and None not in (parts := [_literal(part) for part in key]):
        return f"({''.join(f'{part}, ' for part in parts)})"
    if key is None or key.__class__ in (int, bool, str, bytes):
        return repr(key)
    return str(int(key)) if hasattr(key, "__index__") else None


def _is_plain_name(key: str) -> bool:
    """Python normalises and mangles some names, and a field may not hide a type that follows."""
    taken = {name for _, names in _IMPORTS for name in names} | _BUILTINS | {"list", "tuple"}
    usable = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    return usable and not key.startswith(("_", "Part")) and key not in taken
