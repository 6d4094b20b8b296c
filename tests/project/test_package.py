"""The package's shape: its imports, and what users get when they install it."""

import ast
import graphlib
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from checkers import CHECKERS, check
from support import ROOT, run, script

SOURCE = ROOT / "src/paddle_collate"


def test_numpy_batches_need_neither_paddle_nor_rich(tmp_path):
    source = """
        import sys
        import numpy as np
        from paddle_collate import Collator, Pad, decollate_batch, default_collate_fn

        samples = [{"x": np.ones(n), "y": (n, "a")} for n in (1, 2)]
        decollate_batch(Collator(rules={"x": Pad()})(samples))
        default_collate_fn(samples[:1])
        print({"paddle", "rich"} & sys.modules.keys())
    """
    assert run(script(tmp_path, source)).stdout.strip() == "set()"


def test_imports_run_one_way():
    layers = ["_kernels", "_declared", "_sampler", "_table", "_loader", "_cli"]
    graph = {}
    for path in SOURCE.rglob("*.py"):
        parts = path.relative_to(SOURCE).with_suffix("").parts
        graph[parts] = {
            (*parts[: -node.level], *(node.module or node.names[0].name).split("."))
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom) and node.level
        }
        if parts != ("__init__",):
            above = layers[layers.index(parts[0]) + 1 :] if parts[0] in layers else layers[1:]
            assert not [module for module in graph[parts] if module[0] in above], path
    graphlib.TopologicalSorter(graph).prepare()


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    copy = folder / "repository"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    run([sys.executable, "-m", "build", "--outdir", folder, copy])
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "copy"]):
        run(["git", *command], cwd=copy)
    wheel, sdist = next(folder.glob("*.whl")), next(folder.glob("*.tar.gz"))
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{copy.as_uri()}"}


@pytest.mark.packaging
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_install_outside_the_checkout(source, sources, tmp_path):
    run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    python = tmp_path / "env/bin/python"
    run([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", sources[source]])
    # Borrow Paddle and the rest. The .pth files there, with the editable install, are not read.
    site = run([python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]).stdout
    Path(site.strip(), "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    work = tmp_path / "work"
    for name in ("examples", "typing_tests"):
        shutil.copytree(ROOT / name, work / name)

    where = run([python, "-c", "import paddle_collate; print(paddle_collate.__file__)"], cwd=work)
    assert where.stdout.startswith(site.strip())
    assert float(run([python, "-m", "examples.digits"], cwd=work).stdout.split()[-1]) > 0.93
    assert "--declare" in run([python.with_name("paddle-collate"), "inspect", "-h"]).stdout
    for checker in CHECKERS:
        check(checker, "typing_tests/resolve/collate.py", python=python, cwd=work)
    path = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    verify = [
        sys.executable,
        "-m",
        "pyright",
        "--verifytypes",
        "paddle_collate",
        "--ignoreexternal",
    ]
    assert "score: 100%" in run(verify, cwd=work, env=os.environ | path).stdout


def test_private_names_of_other_libraries_stand_in_their_modules():
    """A private attribute is ours if some class of ours sets or defines it."""
    trees = {path: ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
    trees = {path: tree for path, tree in trees.items() if path.parent.name != "_compat"}
    nodes = [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]
    ours = {node.name for _, node in nodes if isinstance(node, ast.FunctionDef)}
    uses = [(path, node) for path, node in nodes if isinstance(node, ast.Attribute)]
    ours |= {n.attr for _, n in uses if ast.unparse(n.value) == "self"}
    pythons = {"_replace", "_make", "_fields", "_getframe", "_exit", "_at_fork_reinit"}
    foreign = [
        (path.name, node.attr)
        for path, node in uses
        if ast.unparse(node.value) != "self"
        and re.fullmatch(r"_[a-z].*|core|framework", node.attr)
        and node.attr not in ours | pythons
    ]
    assert foreign == []
