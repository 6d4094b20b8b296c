"""The examples, the docs' code and the docstrings all run."""

import doctest
import importlib
import inspect
import re
import sys
import types

import pytest

import paddle_collate
from support import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def output_of(example, capsys):
    importlib.import_module(f"examples.{example}").main()
    return capsys.readouterr().out


@pytest.mark.parametrize("example", ["digits", "digits_stock_loader"])
def test_the_demo_learns_the_digits(example, capsys):
    assert float(output_of(example, capsys).split()[-1]) > 0.93


def test_the_recommender_learns(capsys):
    assert float(output_of("recommender", capsys).split()[-1]) > 0.9  # guessing gives 0.5


@pytest.mark.parametrize("example", ["by_length", "packed"])
def test_the_language_model_learns(example, capsys):
    assert float(output_of(example, capsys).split()[-1]) < 5  # guessing gives 6.9


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("text", "real tokens"),
        ("detection", "(2, 3, 64, 64) (2, 64, 64) (2, 2, 4)\n[(3, 33, 20), (3, 8, 40)]"),
        ("annotated_images", "36 of 36 boxes"),
        ("jaxtyped", "float32 1.099"),
        ("layouts", "[-100    6    7 -100    9 -100] [3 3 3 5 5 0]"),
        ("graphs", "[[0, 1], [2, 3], [3, 4], [4, 2]] [0, 2, 5]"),
    ],
)
def test_examples(example, expected, capsys):
    assert expected in output_of(example, capsys)


@pytest.mark.parametrize(
    "module",
    [
        "_collate",
        "_containers",
        "_decollate",
        "_declared.collator",
        "_declared.modifiers",
        "_declared.rules",
        "_errors",
        "_loader.loader",
        "_protocols",
        "_rng",
        "_sampler.mix_sampler",
        "_sampler.sampler",
        "_table.table",
    ],
)
def test_docstrings(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"paddle_collate.{module}"))
    assert attempted and not failed


@pytest.mark.parametrize("name", paddle_collate.__all__)
def test_a_public_name_has_an_example_and_describes_its_arguments(name):
    public = getattr(paddle_collate, name)
    assert ">>> " in public.__doc__
    if name not in ("CollateError", "CollateFn", "DefaultCollateFn", "PerSample"):  # not called
        arguments = inspect.signature(public).parameters
        assert [each for each in arguments if f"{each}: " not in public.__doc__] == []


def blocks(page):
    return re.findall(r"^```(python|pycon)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_in_the_docs(page, monkeypatch, tmp_path):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    monkeypatch.chdir(tmp_path)
    for language, code in blocks(page):
        if language == "python":
            exec(code, vars(module))
            continue
        session = doctest.DocTestParser().get_doctest(code, vars(module), page.name, None, 0)
        assert not doctest.DocTestRunner().run(session, clear_globs=False).failed
        vars(module).update(session.globs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_changelog_begins_with_this_version():
    version = re.search(r'(?m)^version = "(.*)"', (ROOT / "pyproject.toml").read_text())[1]
    assert re.search(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"))[1] == version
