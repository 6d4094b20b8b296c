"""The examples for many ranks, on two real ones."""

import json
import os
import signal
import sys

import numpy as np
import paddle

from examples import finetuning
from examples.language_model import LanguageModel
from examples.sentences import load
from launching import needs_namespaces, on_two_ranks
from support import ROOT, run

KILLED = """
    import itertools, os, pathlib, signal, sys
    from examples import pretraining

    steps, loss_of = itertools.count(), pretraining.loss_of

    def until_killed(*arguments):
        if next(steps) == 25:
            os.kill(os.getpid(), signal.SIGKILL)
        return loss_of(*arguments)

    pretraining.loss_of = until_killed
    pretraining.main(pathlib.Path(sys.argv[1]))
"""


def checkpoint(folder):
    return paddle.load(str(folder / "checkpoint.pdparams"), return_numpy=True)


@needs_namespaces
def test_pretraining_is_killed_on_two_ranks_and_ends_on_one(tmp_path):
    on_two_ranks(tmp_path, KILLED, status=256 - signal.SIGKILL)
    saved = checkpoint(tmp_path)
    assert saved["loader"]["batches"] == 20
    assert saved["loader"]["order"]["stints"][0]["replicas"] == 2
    for folder in (tmp_path, tmp_path / "unbroken"):
        command = [sys.executable, "-m", "examples.pretraining", folder]
        printed = run(command, cwd=ROOT, env=os.environ | {"HF_HUB_OFFLINE": "1"}).stdout
        assert float(printed.split()[-1]) < 3.5  # guessing gives 6.9
    resumed, unbroken = (checkpoint(each)["network"] for each in (tmp_path, folder))
    for name, weights in unbroken.items():
        np.testing.assert_allclose(resumed[name], weights, atol=2e-5, rtol=0)
    assert np.abs(saved["network"]["head.weight"] - unbroken["head.weight"]).max() > 0.05


TUNED = """
    import itertools, json, sys
    import paddle, paddle.distributed as dist
    from examples import finetuning
    from examples.language_model import LanguageModel
    from examples.sentences import load

    dist.init_parallel_env()
    (training, held_out), model = load(), LanguageModel()
    loader, window, indices = finetuning.loader_of(training, training=True), [], []
    for batch in itertools.islice(loader, 2):
        window.append(batch)
        indices += loader.indices
    finetuning.accumulate(model, window)
    report = {"indices": indices, "gradient": model.network.head.bias.grad.tolist()}
    model.optimizer.clear_grad()
    finetuning.train(model, training, epochs=2)
    report["words"] = finetuning.predict(model, held_out)
    paddle.save(model.network.state_dict(), f"{dist.get_rank()}.pdparams")
    with open(f"{dist.get_rank()}.json", "w") as file:
        json.dump(report, file)
"""


@needs_namespaces
def test_finetuning_weighs_tokens_alike_and_predicts_in_order(tmp_path):
    on_two_ranks(tmp_path, TUNED)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    (training, held_out), model = load(), LanguageModel()
    sentences = [training[index] for index in first["indices"] + second["indices"]]
    tokens = sum(len(sentence["ids"]) for sentence in sentences)
    for sentence in sentences:
        ids, labels = (paddle.to_tensor([sentence[name]]) for name in ("ids", "labels"))
        model.loss(ids, labels, tokens=tokens).backward()
    np.testing.assert_allclose(first["gradient"], model.network.head.bias.grad.numpy(), atol=1e-6)

    model.network.set_state_dict(paddle.load(str(tmp_path / "0.pdparams")))
    assert first["words"] == second["words"]
    for words, sentence in zip(first["words"], held_out, strict=True):
        logits = model.network(paddle.to_tensor([sentence["ids"]]), None, None).numpy()[0]
        assert len(words) == len(logits)
        assert (logits[range(len(words)), words] > logits.max(1) - 1e-3).all()


def test_finetuning_on_one_rank(capsys):
    finetuning.main()
    assert float(capsys.readouterr().out.split()[-1]) > 0.15  # the commonest word gives 0.11
