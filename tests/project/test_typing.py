"""The typing suite: cases that must resolve, cases that must fail, and stubs that cannot lie."""

import ast
import pydoc
import re
import runpy
import shutil
import sys

import numpy as np
import pytest
from numpy.typing import NDArray

import paddle_collate
from checkers import CHECKERS, check
from support import ROOT, run
from typing_tests.runtime import conforms

STUBS = ROOT / "stubs/paddle_collate-stubs"
RESOLVING = sorted((ROOT / "typing_tests/resolve").glob("[!_]*.py"))


@pytest.mark.checkers
@pytest.mark.parametrize("checker", CHECKERS)
@pytest.mark.parametrize("folder", ["typing_tests", "examples"])
def test_checkers_agree(checker, folder):
    check(checker, folder)


@pytest.mark.parametrize("path", RESOLVING, ids=lambda path: path.stem)
def test_values_have_the_types_that_the_checkers_see(path):
    assert "check" in runpy.run_path(path)


def test_the_runtime_check_can_fail():
    ints = np.zeros(1, np.int64)
    assert conforms({"x": [ints]}, dict[str, list[NDArray[np.int64]]])
    assert not conforms({"x": [ints]}, dict[str, list[NDArray[np.float64]]])
    assert not conforms(("a",), list[str]) and not conforms([None], list[str])


@pytest.mark.checkers
def test_a_falsified_stub_turns_the_suite_red(tmp_path):
    for name in ("stubs", "typing_tests"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    stub = tmp_path / "stubs/paddle_collate-stubs/_collate.pyi"
    stub.write_text(stub.read_text().replace("-> NDArray[np.int64]", "-> NDArray[np.int32]"))
    assert "assert_type" in check("pyrefly", "typing_tests/resolve", cwd=tmp_path, status=1)


def test_every_rejected_line_is_rejected_by_every_checker():
    lines = re.findall(".*: ignore.*", (ROOT / "typing_tests/reject/calls.py").read_text())
    assert len(lines) > 20
    for line in lines:
        assert all(f"# {name}: ignore[" in line for name in ("type", "pyright", "ty", "pyrefly"))


def test_examples_need_no_ignore_comment():
    for path in (ROOT / "examples").glob("*.py"):
        assert not re.search(r"# *\w+: *ignore", path.read_text())


def overloads(stub, name, owner=None):
    tree = ast.parse((STUBS / stub).read_text())
    body = next(node for node in tree.body if getattr(node, "name", 0) == owner) if owner else tree
    functions = [node for node in body.body if getattr(node, "name", None) == name]
    return [(ast.unparse(f.args.args[-1]), ast.unparse(f.returns)) for f in functions]


def type_variables(stub):
    nodes = ast.parse((STUBS / stub).read_text()).body
    return {n.targets[0].id: ast.unparse(n.value) for n in nodes if isinstance(n, ast.Assign)}


def test_the_protocol_has_the_functions_overloads():
    function = overloads("_collate.pyi", "default_collate_fn")
    assert len(function) > 20
    assert overloads("_protocols.pyi", "__call__", "DefaultCollateFn") == function
    ours, theirs = type_variables("_collate.pyi"), type_variables("_protocols.pyi")
    assert all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())


def test_every_public_name_has_a_typing_test():
    source = "".join(path.read_text() for path in RESOLVING)
    assert [name for name in paddle_collate.__all__ if name not in source] == []


@pytest.mark.checkers
def test_the_stubs_match_the_runtime(tmp_path):
    allowed = tmp_path / "allowed.txt"
    # Its keyword and positional overloads cannot be merged; the loader's tests compare them.
    # `collate_fn` is set on each instance, and the two constants are for checkers alone.
    names = ("DataLoader.__init__", "DataLoader.collate_fn", "MYPY", "TYPE_CHECKING_WITH_PYREFLY")
    allowed.write_text("".join(f"paddle_collate._loader.loader.{name}\n" for name in names))
    paths = (path.relative_to(STUBS).with_suffix("") for path in STUBS.rglob("*.pyi"))
    modules = [".".join(("paddle_collate", *p.parts)) for p in paths if p.name != "_types"]
    options = ["--allowlist", allowed, "--mypy-config-file", ROOT / "mypy.ini"]
    run([sys.executable, "-m", "mypy.stubtest", *options, *modules], cwd=tmp_path)


@pytest.mark.checkers
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_misspelt_argument_is_reported_by_name_and_briefly(checker, tmp_path):
    program = tmp_path / "misspelt.py"
    program.write_text("from paddle_collate import DataLoader\n\nDataLoader([1], shufle=True)\n")
    report = check(checker, program, status=1)
    # ty and pyrefly add a list of the overloads, after what is wrong.
    assert "shufle" in report[:600] and (len(report) < 1500 or checker in ("ty", "pyrefly"))


@pytest.mark.checkers
@pytest.mark.parametrize("checker", ["mypy", "pyright", "ty"])
@pytest.mark.parametrize("arguments", ['[1], num_workers="2"', "3", "[1], collate_fn=3"])
def test_an_argument_of_the_wrong_type_is_reported_briefly(checker, arguments, tmp_path):
    program = tmp_path / "wrong.py"
    program.write_text(f"from paddle_collate import DataLoader\n\nDataLoader({arguments})\n")
    assert len(check(checker, program, status=1)) < 4000


FORGOTTEN = """
from typing import TypedDict

from paddle import Tensor

from paddle_collate import CollateFn, DataLoader


class Sample(TypedDict):
    ids: list[int]


class Batch(TypedDict):
    ids: Tensor


class Batches(DataLoader[Batch]): ...


def load(rows: list[Sample], fn: CollateFn[Sample, Batch] | None) -> None:
    reveal_type(next(iter(DataLoader(rows, collate_fn=fn))))
    DataLoader[Batch](rows)
    Batches(rows)
"""


@pytest.mark.checkers
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_loader_that_may_lack_its_function_is_not_typed_as_its_batch(checker, tmp_path):
    (tmp_path / "forgotten.py").write_text(FORGOTTEN)
    # mypy does not hold a subclass to its constructor's overloads, so that is left to run time.
    report = check(checker, tmp_path / "forgotten.py", status=int(checker != "mypy"))
    assert ("Mapping[str, Any]" if checker == "mypy" else "_Unknown") in report
    assert checker == "mypy" or all(f"forgotten.py:{line}:" in report for line in (22, 23))


HUGGING_FACE = """
from typing import TypedDict

import datasets  # type: ignore[import-untyped]  # pyright: ignore[reportMissingTypeStubs]
from paddle import Tensor
from typing_extensions import assert_type

from paddle_collate import Collator, DataLoader


class Sample(TypedDict):
    ids: list[int]


class Batch(TypedDict):
    ids: Tensor


def load(rows: datasets.Dataset) -> None:
    loader = DataLoader(rows, collate_fn=Collator(Batch, sample=Sample))
    assert_type(next(iter(loader)), Batch)
    DataLoader(rows, collate_fn=Collator(Batch, sample=Sample), as_tensors=True)
    DataLoader(rows, batch_size=2)
"""


@pytest.mark.checkers
def test_a_hugging_face_dataset_is_accepted(check_types, tmp_path):
    (tmp_path / "rows.py").write_text(HUGGING_FACE)
    check_types(tmp_path / "rows.py")


def test_what_the_package_and_its_error_show():
    assert set(paddle_collate.__all__) <= set(dir(paddle_collate))
    assert "class DataLoader" in pydoc.render_doc(paddle_collate, renderer=pydoc.plaintext)
    members = set(dir(paddle_collate.CollateError("a problem"))) - set(dir(Exception))
    assert {name for name in members if name[0] != "_"} == {"path", "sample", "index"}
