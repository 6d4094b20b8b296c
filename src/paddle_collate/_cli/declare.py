"""Writing the survey as a Python module. Keys enter it only as literals or plain names."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from typing import Any

import numpy as np

from .._declared.shapes import Path
from .._errors import brief
from .._kernels.casts import promote
from .._paddle import TENSOR_DTYPES, tensor_dtype
from .findings import usual_dtypes, usual_keys, usual_trait
from .layout import Layout
from .survey import FieldSurvey, Survey
from .traits import Group

_IMPORTS = (
    ("typing", ("Annotated", "Any", "TypedDict")),
    ("numpy.typing", ("NDArray",)),
    ("paddle", ("Tensor",)),
    ("paddle_collate", ("From", "Pad", "Shape", "Stack")),
)
_NUMBERS = frozenset({"int", "float", "bool"})
_BUILTINS = _NUMBERS | {"str", "bytes", "None"}
_HEADER = '"""For Collator(Batch, sample=Sample). Add Mask() or Lengths() for padded fields."""'


def declaration(survey: Survey) -> str:
    writer, root = _Writer(Layout(survey)), survey.root
    for name, write in (("Sample", writer.sample), ("Batch", writer.batch)):
        if (form := write(root, name)) != name:
            writer.definitions.append(f"{name} = {form}")
        writer.used.append(form)
    words = set(re.findall(r"\w+", " ".join(writer.used)))
    lines = [
        f"from {module} import {', '.join(used)}"
        for module, names in _IMPORTS
        if (used := [name for name in names if name in words])
    ]
    if "np" in words:
        lines.insert(
            bool(lines and "typing import" in lines[0] and "numpy" not in lines[0]),
            "import numpy as np",
        )
    body = "\n\n\n".join(writer.definitions)
    return "\n\n".join(filter(None, [_HEADER, "\n".join(lines)])) + f"\n\n\n{body}\n"


class _Writer:
    """Samples that were reported as odd have no say."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.definitions: list[str] = []
        self.used: list[str] = []  # the code written so far, without the keys
        self._classes = Counter[str]()

    def sample(self, field: FieldSurvey, name: str | None = None) -> str:
        usual, types = usual_trait(field), _usual_types(field)
        if usual is None or usual.group is Group.OBJECT:
            return "list[Any]" if types == {"list"} else "Any"
        parts = {key: field.children.get(key, FieldSurvey()) for key in _keys(field)}
        if usual.group is Group.FIELDS and types == {"dict"}:
            if not all(key.__class__ is str and key for key in parts):
                return "dict[Any, Any]"
            entries = {key: self.sample(part) for key, part in parts.items()}
            return self._typed_dict(name or self._new_name("SamplePart"), entries, "")
        if usual.group is Group.POSITIONS and types == {"tuple"}:
            return f"tuple[{', '.join(map(self.sample, parts.values()))}]"
        if usual.group is Group.NUMBERS:
            forms = {_numbers_as_given(field, cls, usual.detail) for cls in types}
            return "Any" if "Any" in forms else " | ".join(sorted(forms))
        if usual.group is Group.LIST and types == {"list"}:
            return f"list[{_union(field.entry_types)}]"
        return _union(types)

    def batch(
        self, field: FieldSurvey, name: str | None = None, path: Path = (), source: str = ""
    ) -> str:
        """`source` is the code of a From() rule, if the field needs one."""
        form, rule = self._form(field, name, path)
        rules = ", ".join(filter(None, [source, rule]))
        self.used += [form, rule, "From" * bool(source), "Annotated" * bool(rules)]
        return f"Annotated[{form}, {rules}]" if rules else form

    def _form(self, field: FieldSurvey, name: str | None, path: Path) -> tuple[str, str]:
        usual, types = usual_trait(field), _usual_types(field)
        if usual is None:
            return "list[list[Any]]" if types == {"list"} else "list[Any]", ""
        if usual.group is Group.FIELDS:
            return self._record(field, name or self._new_name("Part"), path), ""
        if usual.group is Group.POSITIONS:
            parts = [
                self.batch(field.children.get(i, FieldSurvey()), None, (*path, i))
                for i in usual_keys(usual)
            ]
            return f"tuple[{', '.join(parts)}]", ""
        if usual.group is Group.NUMBERS and (array := _array(field)):
            padding, shape = self._layout.of(field, usual.detail, path)
            options = ", ".join([*(padding or ()), *array[1]])
            rule = "Pad" if padding is not None else "Stack" if options else None
            return array[0], f"{rule}({options}), {shape}" if rule else shape
        if usual.group is Group.LIST and types == {"list"}:
            return f"list[list[{_union(field.entry_types)}]]", ""
        return f"list[{_union(types)}]", ""

    def _record(self, field: FieldSurvey, name: str, path: Path) -> str:
        entries: dict[str, str] = {}
        notes, keys = "", _keys(field)
        for key, child in field.children.items():
            if key not in keys:
                notes += f"# Left out, since only some samples have it: {brief(key)}\n"
            elif isinstance(key, str) and key:  # pyright refuses an empty name
                entries[str.__str__(key)] = self.batch(child, None, (*path, key))
            elif (literal := _literal(key)) is None:
                notes += f"# Left out, since its key has no literal: {brief(key)}\n"
            else:
                label = f"field_{literal}"
                while label in field.children or label in entries:
                    label += "_"
                self._layout.labels[(*path, key)] = label
                entries[label] = self.batch(child, None, (*path, key), f"From({literal})")
        return self._typed_dict(name, entries, notes)

    def _new_name(self, stem: str) -> str:
        self._classes[stem] += 1
        return f"{stem}{self._classes[stem]}"

    def _typed_dict(self, name: str, entries: dict[str, str], notes: str) -> str:
        self.used += ["TypedDict", *(entries.values() if name.startswith("Sample") else ())]
        if entries and all(map(_is_plain_name, entries)):
            lines = [f"    {key}: {form}" for key, form in entries.items()]
            self.definitions.append("\n".join([f"{notes}class {name}(TypedDict):", *lines]))
        else:
            lines = [f"        {key!r}: {form}," for key, form in entries.items()]
            start = f'{notes}{name} = TypedDict(\n    "{name}",\n    {{'
            self.definitions.append("\n".join([start, *lines, "    },\n)"]))
        return name


def _keys(field: FieldSurvey) -> dict[Any, None]:
    """The usual ones, in the samples' order."""
    keys = usual_keys(usual_trait(field))
    return dict.fromkeys(key for key in field.children if key in keys)


def _usual_types(field: FieldSurvey) -> set[str]:
    usual = usual_trait(field)
    groups = (
        {usual.group, Group.NONE}
        if usual and usual.group is Group.TEXT
        else {usual and usual.group}
    )
    return {name for name, group in field.groups if group in groups or group is None}


def _numbers_as_given(field: FieldSurvey, cls: str, rank: int) -> str:
    dtypes = usual_dtypes(field)
    if cls == "ndarray":
        names = sorted(
            f"np.{name}" + "_" * (name == "bool")
            for name in dtypes
            if hasattr(np, name) or name == "bool"
        )
        return f"NDArray[{' | '.join(names) if names and 'object' not in dtypes else 'Any'}]"
    if cls == "list" and field.entry_types <= (_NUMBERS if rank == 1 else {"list"}):
        leaves = (
            _union(field.entry_types) if rank == 1 else "int" if dtypes == {"int64"} else "float"
        )
        return (
            "list[" * rank
            + (leaves if dtypes <= {"int64", "float64", "bool"} else "Any")
            + "]" * rank
        )
    if cls in dtypes and cls != "bool" and hasattr(np, cls):
        return f"np.{cls}"
    return cls if cls in _NUMBERS or cls == "Tensor" else "Any"


def _array(field: FieldSurvey) -> tuple[str, list[str]] | None:
    """The annotation, and the rule's options. None if no one array holds the numbers."""
    names = usual_dtypes(field)
    if "object" in names or "sparse" in names:
        return None
    dtypes: set[Any] = {np.dtype(name) for name in names - {"bfloat16"}}
    dtype: Any = promote(dtypes) if dtypes else None
    if (
        dtype is not None
        and dtype.kind in "fc"
        and field.values.largest_int > 2 ** (np.finfo(dtype).nmant + 1)
        and any(d.kind in "iu" for d in dtypes)
    ):
        return None
    options: list[str] = []
    fits = dtype is None or (tensor_dtype(dtype) is not None and dtype.name != "uint64")
    # Otherwise the dtype would depend on which samples meet in a batch.
    if dtype in TENSOR_DTYPES and (
        len(names) > 1 or any(0 in s.least for s in field.shapes.values())
    ):
        options.append(f'dtype="{dtype}"')
    return ("Tensor" if fits and "MaskedArray" not in field.types else "NDArray[Any]"), options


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
    taken = (
        {name for _, names in _IMPORTS for name in names}
        | _BUILTINS
        | {"list", "tuple", "dict", "np"}
    )
    usable = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    return usable and not key.startswith(("_", "Part", "SamplePart")) and key not in taken
