"""Programs that use other libraries, also in the parent before its workers are forked."""

from pathlib import Path

import numpy as np
import paddle
from paddle.io import Dataset, DistributedBatchSampler

from gallery.program import EPOCHS, epochs, program, rank, ranks, read, stream
from support import Made, Stream


def picture(index, size=8):
    return np.random.default_rng(index).integers(256, size=(size, size, 3), dtype=np.uint8)


@program(needs=("cv2",))
def opencv_used_in_the_parent(DataLoader):
    import cv2

    # A large image starts OpenCV's threads, which a forked worker does not inherit.
    cv2.setNumThreads(4)
    cv2.resize(picture(0, 1024), (2048, 2048))
    for i in range(12):
        cv2.imwrite(f"{i}.png", picture(i))
    dataset = Made(12, lambda i: (cv2.resize(cv2.imread(f"{i}.png"), (4, 4)), i))
    yield from epochs(DataLoader(dataset, batch_size=4))


@program(needs=("PIL.Image",))
def pillow_image_folder(DataLoader):
    from paddle.vision import datasets, transforms
    from PIL import Image

    for i in range(12):
        Path(f"images/{i % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(i)).resize((16, 16)).save(f"images/{i % 3}/{i}.png")
    steps = [transforms.Resize(4), transforms.CenterCrop(2), transforms.Transpose()]
    dataset = datasets.DatasetFolder("images", transform=transforms.Compose(steps))
    sampler = DistributedBatchSampler(dataset, batch_size=2, shuffle=True)
    yield from epochs(DataLoader(dataset, batch_sampler=sampler))


@program(needs=("albumentations",), settles={"reseed": True})
def albumentations_with_masks(DataLoader):
    import albumentations

    transform = albumentations.Compose(
        [albumentations.HorizontalFlip(), albumentations.VerticalFlip()], seed=0
    )

    def load(index):
        image = picture(index, 4)
        result = transform(image=image, mask=image[..., 0].copy())
        return np.ascontiguousarray(result["image"]), np.ascontiguousarray(result["mask"])

    def unflipped(sample):
        image, mask = map(np.array, sample)
        return [sorted(image.ravel().tolist()), bool((image[..., 0] == mask).all())]

    load(0)
    yield from epochs(DataLoader(Made(12, load), batch_size=4), unflipped)


def write_hdf5():
    import h5py

    with h5py.File("data.h5", "w") as file:
        values = np.arange(66, dtype=np.float32).reshape(22, 3)
        file.create_dataset("x", data=values, chunks=(2, 3), compression="gzip")


@program(needs=("h5py",))
def h5py_opened_in_init(DataLoader):
    import h5py

    class Rows(Dataset):
        def __init__(self):
            self.file = h5py.File("data.h5")
            self.x = self.file["x"]
            self.first = self.x[0]

        def __getitem__(self, index):
            return self.x[index] - self.first

        def __len__(self):
            return len(self.x)

    write_hdf5()
    yield from epochs(DataLoader(Rows(), batch_size=4))


@program(needs=("h5py",), same="each rank")
def h5py_opened_lazily(DataLoader):
    import h5py

    class Rows(Dataset):
        def __init__(self):
            self.file = None
            with h5py.File("data.h5") as file:
                self.length = len(file["x"])

        def __getitem__(self, index):
            if self.file is None:
                self.file = h5py.File("data.h5")
            return self.file["x"][index]

        def __len__(self):
            return self.length

    write_hdf5()
    yield from epochs(DataLoader(Rows(), batch_size=4, shuffle=True))


@program(needs=("tokenizers",))
def tokenizer_used_in_the_parent(DataLoader):
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = [f"w{i}" for i in range(7)]
    texts = [" ".join(words[: 1 + i % 7]) for i in range(18)]
    vocabulary = {word: i for i, word in enumerate(["[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if hasattr(tokenizer, "compile"):  # from version 1 on
        tokenizer = tokenizer.compile()
    # Batch mode starts the library's threads, which a forked worker does not inherit.
    tokenizer.encode_batch(texts * 500)

    def collate(batch):
        ids = [list(encoding.ids) for encoding in tokenizer.encode_batch(batch)]
        return np.array([row + [0] * (7 - len(row)) for row in ids])

    yield from epochs(DataLoader(Made(18, texts.__getitem__), batch_size=4, collate_fn=collate))


def table(start, stop):
    import datasets

    values = range(start, stop)
    return datasets.Dataset.from_dict({"id": list(values), "text": [f"row {i}" for i in values]})


def hub_stream(start, stop, shards=4):
    return table(start, stop).to_iterable_dataset(num_shards=shards)


def by_node(dataset):
    from datasets.distributed import split_dataset_by_node

    return split_dataset_by_node(dataset, rank=rank(), world_size=ranks())


def with_set_epoch(DataLoader, dataset):
    loader = DataLoader(dataset, batch_size=2)
    for epoch in EPOCHS:
        dataset.set_epoch(epoch)
        yield read(loader)


def hugging_face(**traits):
    return stream(needs=("datasets",), same="each rank", **traits)


@program(needs=("datasets",))
def hugging_face_table(DataLoader):
    dataset = table(0, 22).shuffle(seed=0)
    yield from epochs(DataLoader(dataset, batch_sampler=DistributedBatchSampler(dataset, 4)))


@hugging_face(also_sharded=("shards", True), settles={"sharded": "shards"})
def hugging_face_plain(DataLoader):
    dataset = hub_stream(0, 24).map(lambda row: {"twice": 2 * row["id"]})
    yield from epochs(DataLoader(dataset, batch_size=2))


@hugging_face(also_sharded=("shards",))
def hugging_face_shuffled(DataLoader):
    yield from with_set_epoch(DataLoader, hub_stream(0, 24).shuffle(seed=0, buffer_size=5))


@hugging_face(stock_errs=("persistent",))
def hugging_face_shuffled_and_cut(DataLoader):
    yield from with_set_epoch(DataLoader, hub_stream(0, 24).shuffle(seed=0, buffer_size=5).take(10))


@hugging_face(stock_errs=("persistent",))
def hugging_face_interleaved(DataLoader):
    import datasets

    # The mixture ends with its first part, so splitting it by shards would change its samples.
    parts = [hub_stream(0, 12), hub_stream(100, 140)]
    mixed = datasets.interleave_datasets(parts, probabilities=[0.4, 0.6], seed=0)
    yield from epochs(DataLoader(mixed, batch_size=2))


@hugging_face(stock_errs=("persistent",))
def hugging_face_nodes_take_shards(DataLoader):
    dataset = by_node(hub_stream(0, 32, shards=8).shuffle(seed=0, buffer_size=3))
    yield from with_set_epoch(DataLoader, dataset)


@hugging_face(also_sharded=("shards",))
def hugging_face_nodes_take_rows(DataLoader):
    # Three shards do not go into two ranks, so each rank takes every other row.
    yield from epochs(DataLoader(by_node(hub_stream(0, 20, shards=3)), batch_size=2))


@hugging_face(splits=True)
def hugging_face_in_a_wrapper(DataLoader):
    def rows():
        info = paddle.io.get_worker_info()
        return dataset.shard(info.num_workers, info.id) if info else dataset

    dataset = hub_stream(0, 24)
    yield from epochs(DataLoader(Stream(rows), batch_size=2))
