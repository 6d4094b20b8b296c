import os
import pty
import re
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from paddle_collate import Collator
from paddle_collate._cli.main import main
from paddle_collate._cli.reading import surveys
from paddle_collate._cli.survey import Survey
from support import Made, refusal, run

COMMAND = Path(sys.executable).with_name("paddle-collate")
DATASETS = """
    import collections, itertools, os, sys
    import numpy as np, paddle

    print("noise on stdout")

    class Made:
        def __init__(self, length, make):
            self.length, self.make = length, make

        def __len__(self):
            return self.length

        def __getitem__(self, index):
            return self.make(index)

    def good(i):
        text = "a" if i else None
        return {"ids": [1] * (1 + i % 2 * 2), "image": np.zeros((2, 3), "f4"), "y": i, "s": text}

    def spoilt(i):
        if i == 3:
            raise OSError("[bold]broken\\x1b[2J")
        cycle = {}
        cycle["a"] = cycle["b"] = cycle
        return good(i) | {
            0: {"extra": 1}, 1500: {"y": None}, 1501: {"y": "7"}, 1700: {"ids": [1, None]},
            1800: {"image": cycle}, 1999: {"image": np.zeros(3)},
        }.get(i, {})

    ragged, odd, empty, number = Made(64, good), Made(2000, spoilt), [], 3
    dies = Made(99, lambda i: os._exit(7))

    def endless():
        return (good(i) if i != 40 else None for i in itertools.count())

    class Split(paddle.io.IterableDataset):
        def __iter__(self):
            info = paddle.io.get_worker_info()
            yield from range(50)[info.id :: info.num_workers]
            raise EOFError("cut off")

    Point = collections.namedtuple("Point", "x y")
    KEYS = ["class", "a b", "it's \\"q\\"", "[x]", "名字", "__x", "Tensor", "\\n", ""]
    KEYS += [3, "field_3", (1, "a")]
    keys = Made(9, lambda i: {k: [0.5] * i for k in KEYS} | {"in": {"None": Point(i, b"a")}})
    kinds = Made(9, lambda i: {
        "mixed": 1 if i else 0.5, "tags": ["a"] * i, "none": None, "any": object(), "empty": [],
        "boxes": [[1, 2, 3, 4]] * i, "nested": [[1], [1, 2]], "big": np.uint64(2**63),
        "tensor": paddle.ones([i + 1, 2, i + 1]), "crops": [np.ones(2)] * i,
        "words": np.array(["a"]), "huge": 2**70,
        "masked": np.ma.ones(2), "pair": (np.ones(1), "a"), "settings": {},
    })
    tuples = Made(9, lambda i: (np.ones((1, i + 1), "u2"), i))
    rows = Made(9, lambda i: [1] * (i + 1))
    words = Made(9, str)
    sentences = Made(9, lambda i: ["a"] * (1 + i % 3))
    hashes = Made(9, lambda i: {"x": np.array([2**60 + 1] * i)})
    def photo(i):
        image = np.full((3, 8, 8), 0.5, "f4")
        image = {10: image * np.nan, 20: image[:1], 30: image.astype("u1")}.get(i, image)
        boxes = np.ones((1 + i % 4, 5 if i == 40 else 4))
        corners = [[0, 0, 1, 1]] * 2 + [[0, 0.5, 1]] * (i == 50) + [[0, 0.5, 1, 1]] * (i % 3)
        weight = -np.inf if i == 60 else 1 if i == 61 else 0.5
        age = float(i) if i % 4 else np.nan
        return {"image": image, "boxes": boxes, "corners": corners, "weight": weight, "age": age}

    photos = Made(100, photo)
    choices = Made(9, lambda i: {"x": [[1] * (1 + i % 3), [2]], "y": 2**60 + 1 if i else 0.5})
    long_tail = Made(5000, lambda i: [1] * (1 + i % 7 + 200 * (i % 50 == 0)))

    def scaled(key):
        width, index = key
        return np.full(width, 1 / (index != 7))

    sampler = [[(width, i), (width, i + 1)] for width in (2, 3) for i in range(0, 8, 2)]
    loader = paddle.io.DataLoader(Made(8, scaled), batch_sampler=sampler)
    def tagged(i):
        n = 1 + i % 7
        labels = [0] * (n - (i in (13, 1205)))
        return {"ids": [1] * n, "labels": labels, "words": ["a"] * n, "other": [1] * (1 + i % 5)}

    def scene(i):
        n, height = i % 3, 4 + i % 5
        width = height + (i % 50 == 1)  # nearly all are square
        target = {"boxes": np.ones((n, 4)), 7: [1] * n, "masks": np.ones((n, height, width))}
        return {"image": np.ones((3, height, width)), "target": target, "weights": np.ones(n)}

    slipped, scenes = Made(2000, tagged), Made(200, scene)
    found = Made(9, lambda i: {
        "boxes": np.array([np.ones(4, "f4")] * (i % 3)), "classes": np.array([1] * (i % 3))
    })
    Drawing = type("Drawing", (), {"shape": 3})
    stray = Made(9, lambda i: {"x": Drawing() if i == 8 else np.ones(2)})
    tags = Made(9, lambda i: tuple(tagged(i).values()))
    ragged_pairs = Made(9, lambda i: {"x": (x := [[1] * (1 + i % 3), [2]]), "y": x, "z": x[::-1]})
    exits = Made(9, lambda i: sys.exit(0) if i == 5 else i)
    def frame_of(make):
        return make({"x": [np.nan if i == 7 else 0.5 for i in range(99)], "name": ["a"] * 99})

    pandas = lambda: frame_of(__import__("pandas").DataFrame)
    polars = lambda: frame_of(__import__("polars").DataFrame)
    arrow = lambda: frame_of(__import__("pyarrow").table)
    reader = lambda: arrow().to_reader(10)
"""


@pytest.fixture
def inspect(tmp_path, monkeypatch, capfd):
    (tmp_path / "data.py").write_text(textwrap.dedent(DATASETS), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])

    def call(*arguments, status=0):
        try:
            actual = main(["inspect", *arguments])
        except SystemExit as exit:
            actual = exit.code
        output = capfd.readouterr()
        assert actual == status, output
        return output

    yield call
    sys.modules.pop("data", None)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_ragged_fields_are_described_and_are_no_failure(inspect, workers):
    rows = [line.split() for line in inspect("data:ragged", "--workers", workers).out.splitlines()]
    assert ["['ids']", "list", "int64", "(1..3,)", "1", "to", "1", "33%", "14%"] in rows
    assert ["['image']", "ndarray", "float32", "(2,", "3)", "0", "to", "0"] in rows
    assert ["['s']", "str,", "None", "1", "(1.6%)"] in rows


def test_odd_samples_are_listed_by_index(inspect):
    report = inspect("data:odd", status=1).out
    found = dict(re.findall(r"^index (\d+): (.*)", report, re.MULTILINE))
    assert found.keys() == {"0", "3", "1500", "1501", "1700", "1800", "1999"}
    assert found["0"] == "the sample also has 'extra'"
    assert found["3"] == r"raises OSError: [bold]broken\x1b[2J"
    assert "1999: ['image'] is numbers of rank 1, but in most it is numbers of rank 2" in report
    assert "1,000 samples" in inspect("data:odd", "--limit", "1000", status=1).out


def test_bad_values_dtypes_and_sizes_are_listed_and_not_declared(inspect):
    report = inspect("data:photos", status=1).out
    assert dict(re.findall(r"^ind\w+ (.*?): (.*)", report, re.MULTILINE)) == {
        "10": "['image'] holds NaN",
        "20": "['image'] has size 1 on axis 0, but in most it has 3",
        "30": "['image'] has dtype uint8, but in most it has float32",
        "40": "['boxes'] has size 5 on axis 1, but in most it has 4",
        "50": "['corners'] has inner lists of several sizes on axis 1, but in most it has 4",
        "60": "['weight'] holds infinity",
    }
    assert re.search(r"'age'.* 1 to 99 +25 \(25.0%\)", report)
    source, module = inspect("data:photos", "--declare", status=1).out, {}
    assert 'image: Annotated[Tensor, Shape("batch", 3, 8, 8)]' in source
    assert 'boxes: Annotated[Tensor, Pad(), Shape("batch", None, 4)]' in source
    assert "image: NDArray[np.float32]" in source and "corners: list[list[float]]" in source
    exec(source, module)
    good = [sys.modules["data"].photos[i] for i in range(100) if i % 10]
    assert Collator(module["Batch"], sample=module["Sample"])(good)["corners"].shape == [90, 4, 4]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_lengths_that_rarely_disagree_are_listed_and_the_declaration_refuses_them(inspect, workers):
    out, err = inspect("data:slipped", "--declare", "--workers", workers, status=1)
    assert re.findall(r"^ind.*", err, re.MULTILINE) == [
        "indices 13, 1205: ['labels'] differs in length from ['ids'], but in most they agree"
    ]
    assert 'ids: Annotated[Tensor, Pad(), Shape("batch", "length1")]' in out
    assert 'labels: Annotated[Tensor, Pad(like="ids"), Shape("batch", "length1")]' in out
    assert 'other: Annotated[Tensor, Pad(), Shape("batch", None)]' in out
    exec(out, module := {})
    samples = [sys.modules["data"].slipped[i] for i in (12, 13)]
    assert refusal(Collator(module["Batch"]), samples).sample == 1


def test_lengths_are_matched_across_axes_and_records(inspect):
    source = inspect("data:scenes", "--declare").out
    for line in (
        'Pad(axis=(1, 2)), Shape("batch", 3, "length1", "length2")',
        'Pad(axis=(0, 1, 2), like="image", dtype="float64")',
        'Shape("batch", "length3", "length1", "length2")',
        'From(7), Pad(like="boxes", dtype="int64"), Shape("batch", "length3")',
        'weights: Annotated[Tensor, Pad(like=("target", "boxes"), dtype="float64")',
    ):
        assert line in source
    assert inspect("data:ragged_pairs", "--declare").out.count('like="x"') == 1


def test_an_empty_array_is_no_odd_sample_and_sets_no_dtype(inspect):
    exec(inspect("data:found", "--declare").out, module := {})
    batch = Collator(module["Batch"])([sys.modules["data"].found[0]])
    assert batch["boxes"].shape == [1, 0, 4]
    assert [value.numpy().dtype for value in batch.values()] == [np.float32, np.int64]


def test_an_objects_own_shape_attribute_is_no_length(inspect):
    assert "index 8: ['x'] is an object" in inspect("data:stray", status=1).out


def test_padding_by_length(inspect):
    padding, by_length = map(int, re.findall(r"(\d+)%", inspect("data:long_tail").out))
    assert padding > 90 and by_length <= 5


def test_a_loader_is_read_by_its_samplers_indices(inspect):
    report = inspect("data:loader", status=1).out
    assert "indices (2, 7), (3, 7): raises ZeroDivisionError" in report and "16 samples" in report


def test_streams(inspect):
    assert "index 40: the sample is None" in inspect("data:endless", "--limit", "99", status=1).out
    assert "index 50: raises EOFError: cut off" in inspect("data:Split", status=1).out


def test_a_sample_that_exits_and_a_dead_worker(inspect):
    assert "index 5: raises SystemExit" in inspect("data:exits", "--workers", "0", status=1).out
    assert "exited with code 7" in inspect("data:dies", status=1).err


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            [],
            ["data"],
            ["absent:x"],
            ["data:absent"],
            ["data:number"],
            ["data:good"],
            ["data:empty"],
        ),
        *(["data:ragged", "--limit", "0"], ["data:ragged", "--workers", "two"]),
    ],
)
def test_a_wrong_call_gets_one_line(inspect, arguments):
    output = inspect(*arguments, status=2)
    (line,) = (output.out + output.err).replace("noise on stdout\n", "").splitlines()
    assert line.startswith("paddle-collate: ")


DECLARED = {
    "ragged": 4,
    "keys": 13,
    "kinds": 15,
    "tuples": 2,
    "rows": 9,
    "words": 9,
    "sentences": 9,
    "hashes": 1,
    "choices": 2,
    "scenes": 3,
    "tags": 4,
    "found": 2,
    "ragged_pairs": 3,
}


@pytest.mark.parametrize("name", DECLARED)
def test_the_declaration_collates_its_dataset(inspect, name):
    module = {}
    exec(inspect(f"data:{name}", "--declare").out, module)
    dataset = getattr(sys.modules["data"], name)
    samples = [dataset[i] for i in range(9)]
    collator = Collator(module["Batch"], sample=module["Sample"])
    assert len(collator(samples)) == DECLARED[name]
    for sample in samples:
        collator([sample])


@pytest.mark.checkers
def test_the_declarations_pass_the_checkers(inspect, tmp_path, check_types):
    for name in DECLARED:
        source = inspect(f"data:{name}", "--declare").out
        (tmp_path / f"declared_{name}.py").write_text(source, encoding="utf-8")
    check_types(*tmp_path.glob("declared_*.py"))


def test_the_installed_command_draws_progress_on_a_terminal_only(inspect):
    plain = run([COMMAND, "inspect", "data:ragged"])
    assert plain.stderr == "noise on stdout\n" and "noise" not in plain.stdout
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [COMMAND, "inspect", "data:ragged"], stderr=terminal, env=environment, check=True
    )
    os.close(terminal)
    assert b"Reading" in os.read(screen, 1 << 16)
    os.close(screen)


def test_memory_does_not_grow_with_the_samples():
    def make(index):
        if index % 3 == 0:
            raise ValueError(f"sample {index}")
        return {"x": np.ones(index % 50), "y": None if index % 3 == 1 else index}

    peaks = []
    for count in (60_000, 180_000):
        survey = Survey()
        tracemalloc.start()
        for part in surveys(Made(count, make), None, 1)[1]:
            survey.merge(part)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert sum(tally.count for tally in survey.failures.values()) == count // 3
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("frame", ["pandas", "polars", "arrow", "reader"])
def test_a_frame_is_read_by_row(inspect, frame):
    shown = inspect(f"data:{frame}", status=1).out
    assert "99 samples" in shown and "index 7: ['x'] holds NaN" in shown
