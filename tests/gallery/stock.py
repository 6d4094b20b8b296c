"""Paddle's loader, driven so that it gives the same result in every run."""

import time
import types

import paddle
from paddle.io.dataloader import dataloader_iter

from support import Stream


class StockLoader(paddle.io.DataLoader):
    def __init__(self, dataset, **options):
        # Paddle polls its threads by sleeping for up to a second in each epoch.
        dataloader_iter.time = types.SimpleNamespace(sleep=lambda _: time.sleep(0.002))
        if type(dataset).__module__ == "datasets.iterable_dataset":
            dataset = Stream(dataset.__iter__)
        self.paced = isinstance(dataset, paddle.io.IterableDataset) and options["num_workers"]
        if self.paced:
            options.update(use_buffer_reader=False, prefetch_factor=1)
        super().__init__(dataset, **options)

    def __iter__(self):
        batches = super().__iter__()
        return in_step(batches) if self.paced else batches


def in_step(batches):
    """Ask for a batch only while the workers are idle.

    At a stream's end, Paddle's reader thread races with the loop, which may then hang or end early.
    """
    while True:
        while not (batches._thread_done_event.is_set() or is_idle(batches)):
            time.sleep(0.001)
        try:
            yield next(batches)
        except StopIteration:
            return


def is_idle(batches):
    return batches._rcvd_idx >= batches._send_idx and batches._batches_outstanding <= len(
        batches._structure_infos
    )
