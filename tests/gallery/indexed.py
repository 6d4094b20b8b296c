"""Map-style datasets, samplers and collate functions."""

import copy
import random
import threading
import zipfile
import zlib
from pathlib import Path

import numpy as np
import paddle
from paddle.io import BatchSampler, Dataset, DistributedBatchSampler

from gallery.program import EPOCHS, epochs, program, rank, ranks, read
from support import Made

WORDS = ["a", "loader", "reads", "each", "sample", "once", "and", "then", "hands", "it", "over"]


def numbers(start, stop):
    return Made(stop - start, lambda i: (np.full(2, start + i, np.float32), start + i))


# Paddle 3.3's workers crash on a batch of Tensors.
@program(same="each rank", stock_errs=("processes", "persistent"))
def shuffled_tensors(DataLoader):
    features = paddle.arange(44, dtype="float32").reshape([22, 2])
    dataset = paddle.io.TensorDataset([features, paddle.arange(22).reshape([22, 1])])
    yield from epochs(DataLoader(dataset, batch_size=4, shuffle=True))


@program()
def combined_datasets(DataLoader):
    paddle.seed(0)
    joined = paddle.io.ConcatDataset([numbers(0, 9), paddle.io.Subset(numbers(50, 70), range(11))])
    composed = paddle.io.ComposeDataset([joined, numbers(100, 120)])
    train, valid = paddle.io.random_split(composed, [14, 6])
    train = DataLoader(train, batch_size=4, drop_last=True)
    valid = DataLoader(valid, batch_size=4)
    for _ in EPOCHS[:2]:
        yield read(train)
        yield read(valid)


@program()
def clas_distributed_sampler(DataLoader):
    dataset = numbers(0, 21)
    sampler = DistributedBatchSampler(dataset, batch_size=4, shuffle=True)
    loader = DataLoader(dataset, places=paddle.CPUPlace(), batch_sampler=sampler, return_list=True)
    for epoch in (3, 4, 4):
        sampler.set_epoch(epoch)
        yield read(loader())


@program()
def ocr_label_file(DataLoader):
    class SimpleDataSet(Dataset):
        def __init__(self, label_file, seed):
            self.lines = Path(label_file).read_text().splitlines()
            random.seed(seed)
            random.shuffle(self.lines)

        def __getitem__(self, index):
            try:
                name, text = self.lines[index].split("\t")
            except ValueError:
                return self[(index + 1) % len(self)]
            label = np.zeros(8, np.int64)
            label[: len(text)] = list(text.encode())
            return [np.full((1, 2, 4), int(name), np.float32), label, np.array(len(text))]

        def __len__(self):
            return len(self.lines)

    lines = [f"{i}\t{word}" for i, word in enumerate(WORDS * 2)]
    Path("labels.txt").write_text("\n".join([*lines, "a broken line"]))
    # PaddleOCR builds its loader anew for each epoch, and lets the sampler count for itself.
    for epoch in EPOCHS:
        dataset = SimpleDataSet("labels.txt", seed=epoch)
        sampler = DistributedBatchSampler(dataset, batch_size=4, shuffle=True, drop_last=True)
        yield read(DataLoader(dataset, batch_sampler=sampler))


@program(stock_errs=("persistent",))
def detection_with_epochs(DataLoader):
    class DetDataset(Dataset):
        def __init__(self):
            self.roidbs = [{"im_id": i, "gt_bbox": np.full((i % 3, 4), i)} for i in range(18)]
            self.mixup_epoch, self._epoch = 2, 0

        def set_epoch(self, epoch_id):
            self._epoch = epoch_id

        def __getitem__(self, index):
            record = copy.deepcopy(self.roidbs[index])
            record["mixed"] = int(self._epoch < self.mixup_epoch)
            return record

        def __len__(self):
            return len(self.roidbs)

    def batch_compose(records):
        most = max(1, *(len(record["gt_bbox"]) for record in records))
        for record in records:
            record["gt_bbox"] = np.pad(
                record["gt_bbox"], [(0, most - len(record["gt_bbox"])), (0, 0)]
            )
        return {key: np.stack([record[key] for record in records]) for key in records[0]}

    dataset = DetDataset()
    sampler = DistributedBatchSampler(dataset, batch_size=4, shuffle=True)
    loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=batch_compose)
    for epoch in EPOCHS:
        loader.dataset.set_epoch(epoch)
        yield read(loader)


@program()
def nlp_lazy_map(DataLoader):
    class MapDataset(Dataset):
        def __init__(self, data):
            self.data, self.pipeline = data, []

        def map(self, function):
            self.pipeline.append(function)
            return self

        def __getitem__(self, index):
            example = self.data[index]
            for function in self.pipeline:
                example = function(example)
            return example

        def __len__(self):
            return len(self.data)

    def batchify(samples):
        ids, labels = zip(*samples)
        longest = max(map(len, ids))
        return np.array([row + [0] * (longest - len(row)) for row in ids]), np.array(labels)

    dataset = MapDataset([{"text": word, "label": i} for i, word in enumerate(WORDS * 2)])
    dataset.map(lambda example: (list(example["text"].encode()), example["label"]))
    sampler = BatchSampler(dataset, batch_size=4)
    yield from epochs(DataLoader(dataset, batch_sampler=sampler, collate_fn=batchify))


@program()
def seg_random_flips(DataLoader):
    def load(index):
        label = np.arange(4) + 10 * index
        data = {"img": label.astype(np.float32), "label": label}
        return {key: value[::-1].copy() for key, value in data.items()} if flip() else data

    def flip():
        return random.random() < 0.5 or np.random.rand() < 0.1

    def worker_init_fn(worker_id):
        np.random.seed(random.randint(0, 100000))

    dataset = Made(18, load)
    sampler = DistributedBatchSampler(dataset, batch_size=2, shuffle=True, drop_last=True)
    loader = DataLoader(dataset, batch_sampler=sampler, worker_init_fn=worker_init_fn)
    yield from epochs(loader, lambda data: [sorted(data["label"]), data["img"] == data["label"]])


@program(settles={"reseed": False})
def split_drawn_on_first_use(DataLoader):
    class Part(Dataset):
        def __init__(self, start, stop):
            self.start, self.stop = start, stop
            self.generator, self.order = np.random.default_rng(0), None
            self.lock = threading.Lock()

        def __getitem__(self, index):
            with self.lock:
                if self.order is None:
                    self.order = self.generator.permutation(24)
            return self.order[self.start + index]

        def __len__(self):
            return self.stop - self.start

    train, valid = DataLoader(Part(0, 16), batch_size=4), DataLoader(Part(16, 24), batch_size=4)
    for _ in EPOCHS[:2]:
        yield read(train)
        yield read(valid)


@program(settles={"reseed": True}, stock_errs=("processes", "persistent"))
def noise_from_a_held_generator(DataLoader):
    class Noisy(Dataset):
        def __init__(self):
            self.generator = np.random.RandomState(0)

        def __getitem__(self, index):
            return index, self.generator.rand()

        def __len__(self):
            return 16

    seen = set()

    def is_new(sample):
        new = sample[1] not in seen
        seen.add(sample[1])
        return [sample[0], new]

    yield from epochs(DataLoader(Noisy(), batch_size=4), is_new)


@program()
def generator_for_each_sample(DataLoader):
    dataset = Made(14, lambda index: np.random.default_rng(index).integers(1000, size=3))
    yield from epochs(DataLoader(dataset, batch_size=4))


@program()
def stored_dicts_and_repeated_indices(DataLoader):
    records = [{"label": i} for i in range(8)]

    def load(index):
        item = records[index]
        item["image"] = np.full(3, index) + np.random.uniform(0, 0.5, 3)
        return item

    class RepeatedAugmentation(paddle.io.Sampler):
        def __iter__(self):
            return iter(np.repeat(np.arange(8), 3).tolist())

        def __len__(self):
            return 24

    sampler = BatchSampler(sampler=RepeatedAugmentation(), batch_size=4)
    loader = DataLoader(Made(8, load), batch_sampler=sampler)
    yield from epochs(loader, lambda item: [item["label"], [int(x) for x in item["image"]]])


@program()
def growing_vocabulary(DataLoader):
    vocabulary = {}

    def load(index):
        vocabulary.setdefault(WORDS[index], zlib.crc32(WORDS[index].encode()))
        return {"word": WORDS[index], "vocabulary": vocabulary}

    def collate(samples):
        return np.array([sample["vocabulary"][sample["word"]] for sample in samples])

    yield from epochs(DataLoader(Made(len(WORDS), load), batch_size=4, collate_fn=collate))


@program(thread_safe=False)
def collate_refills_one_array(DataLoader):
    buffer = np.zeros((4, 2), np.float32)

    def collate(samples):
        for row, (features, _) in enumerate(samples):
            buffer[row] = features
        return {"features": buffer[: len(samples)]}

    yield from epochs(DataLoader(numbers(0, 22), batch_size=4, collate_fn=collate))


@program(stock_errs=("persistent",))
def curriculum_inside_a_subset(DataLoader):
    class Crops(Dataset):
        size, phase = 1, "warm-up"

        def __getitem__(self, index):
            return np.full(self.size, index), self.phase

        def __len__(self):
            return 20

    crops = Crops()
    loader = DataLoader(paddle.io.Subset(crops, range(3, 17)), batch_size=4)
    for _ in EPOCHS:
        yield read(loader)
        crops.size, crops.phase = crops.size + 1, "main"


@program(stock_errs=("persistent",))
def set_epoch_reshuffles_a_list(DataLoader):
    class Reshuffled(Dataset):
        def __init__(self):
            self.items, self.epoch = list(range(24)), 0

        def set_epoch(self, epoch):
            self.epoch = epoch
            random.Random(epoch).shuffle(self.items)

        def __getitem__(self, index):
            return self.items[index]

        def __len__(self):
            return len(self.items)

    dataset = Reshuffled()
    loader = DataLoader(dataset, batch_sampler=DistributedBatchSampler(dataset, batch_size=4))
    for epoch in EPOCHS:
        dataset.set_epoch(epoch)
        yield read(loader)


class InPlaceSampler(BatchSampler):
    def __init__(self, length, shuffle):
        self.indices, self.shuffle_in_place, self.batch_size = list(range(length)), shuffle, 4

    def __iter__(self):
        self.shuffle_in_place(self.indices)
        own = self.indices[rank() :: ranks()]
        for start in range(0, len(own), self.batch_size):
            yield own[start : start + self.batch_size]

    def __len__(self):
        return len(self.indices) // ranks() // self.batch_size


@program()
def sampler_shuffles_with_its_generator(DataLoader):
    sampler = InPlaceSampler(24, random.Random(0).shuffle)
    yield from epochs(DataLoader(numbers(0, 24), batch_sampler=sampler))


@program(same="all ranks")
def sampler_shuffles_with_numpy(DataLoader):
    np.random.seed(0)
    sampler = InPlaceSampler(24, np.random.shuffle)
    yield from epochs(DataLoader(numbers(0, 24), batch_sampler=sampler))


@program(stock_errs=("processes", "persistent"))
def zip_opened_in_init(DataLoader):
    with zipfile.ZipFile("data.zip", "w") as archive:
        for i in range(24):
            archive.writestr(f"{i}.bin", bytes([i]) * 10000)
    with zipfile.ZipFile("data.zip") as archive:
        dataset = Made(24, lambda i: np.frombuffer(archive.read(f"{i}.bin"), np.uint8)[::5000])
        yield from epochs(DataLoader(dataset, batch_size=4))
