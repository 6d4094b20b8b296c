"""The example for PaddleFormers, against the real library. `make trainers` installs it."""

import importlib

import pytest

pytest.importorskip("paddleformers")
example = importlib.import_module("integrations.paddleformers_trainer")


@pytest.mark.parametrize("workers", [0, 2])
def test_a_collator_is_its_data_collator(workers, tmp_path):
    trainer = example.train(example.Trainer, tmp_path, workers)
    assert trainer.model.words.weight.argmax(1).tolist()[1:] == [0, 1] * 4 + [0]


@pytest.mark.parametrize("workers", [0, 2])
def test_our_loader_inside_it_resumes_within_an_epoch_and_at_its_end(workers, tmp_path):
    unbroken = example.train(example.ByLengthTrainer, tmp_path / "whole", workers)
    steps = len(unbroken.loader)
    for step in (1, steps - 1, steps, steps + 3, 2 * steps, 3 * steps - 1):
        checkpoint = str(tmp_path / "whole" / f"checkpoint-{step}")
        resumed = example.train(example.ByLengthTrainer, tmp_path / "rest", 2 - workers, checkpoint)
        assert resumed.model.words.weight.tolist() == unbroken.model.words.weight.tolist()
