"""Train through PaddleFormers' Trainer: with a Collator, and with our loader inside it.

python -m integrations.paddleformers_trainer
"""

import json
import tempfile
from pathlib import Path
from typing import Annotated, TypedDict

import datasets
import paddle
from paddle import Tensor, nn
from paddleformers.trainer import Trainer, TrainerCallback, TrainingArguments

from paddle_collate import Collator, DataLoader, From, LengthBatchSampler, Mask, Pad, Table


class Batch(TypedDict):  # the arguments of `forward`
    input_ids: Annotated[Tensor, From("tokens"), Pad(0)]
    mask: Annotated[Tensor, Mask("input_ids", dtype="float32")]
    labels: Tensor


class Classifier(nn.Layer):
    def __init__(self):
        super().__init__()
        paddle.seed(0)
        self.words = nn.Embedding(10, 2)

    def forward(self, input_ids, mask, labels):
        logits = (self.words(input_ids) * mask[..., None]).sum(1)
        return {"loss": nn.functional.cross_entropy(logits, labels)}


class SaveLoader(TrainerCallback):
    def on_save(self, args, state, control, train_dataloader, **_):
        path = Path(args.output_dir, f"checkpoint-{state.global_step}", "loader.json")
        if args.should_save:  # one rank's state serves all
            path.write_text(json.dumps(train_dataloader.state_dict()))


class ByLengthTrainer(Trainer):
    def train(self, resume_from_checkpoint=None):
        table = Table(self.train_dataset)
        ranks = {"num_replicas": self.args.dataset_world_size, "rank": self.args.dataset_rank}
        self.loader = DataLoader(
            table,
            batch_sampler=LengthBatchSampler(table.lengths("tokens"), budget=64, **ranks),
            collate_fn=self.data_collator,
            num_workers=self.args.dataloader_num_workers,
            seed=self.args.seed,
        )
        if resume_from_checkpoint:
            state = json.loads(Path(resume_from_checkpoint, "loader.json").read_text())
            self.loader.load_state_dict(state)
            if state["batches"] == len(self.loader):
                list(self.loader)  # ends that epoch; Trainer would stop at an empty one
        return super().train(resume_from_checkpoint)

    def get_train_dataloader(self):
        return self.loader


@paddle.utils.unique_name.guard()  # names the weights as a new process would
def train(cls, folder, workers, checkpoint=None):
    rows = [{"tokens": [1 + i % 9] * (1 + i % 13), "labels": i % 9 % 2} for i in range(100)]
    arguments = TrainingArguments(
        output_dir=str(folder),
        device="cpu",
        amp_master_grad=False,
        num_train_epochs=3,
        learning_rate=0.05,
        save_steps=1,
        dataloader_num_workers=workers,
        remove_unused_columns=False,  # or it would drop "tokens", which `forward` does not take
        ignore_data_skip=cls is ByLengthTrainer,  # our loader resumes by itself
        save_checkpoint_format="sharding_io",
        load_checkpoint_format="sharding_io",
        report_to="none",
    )
    trainer = cls(
        model=Classifier(),
        args=arguments,
        data_collator=Collator(Batch),
        train_dataset=datasets.Dataset.from_list(rows),
        callbacks=[SaveLoader()] if cls is ByLengthTrainer else [],
    )
    trainer.train(checkpoint)
    return trainer


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        train(Trainer, folder, workers=2)
        train(ByLengthTrainer, folder, workers=2)
        train(ByLengthTrainer, folder, workers=0, checkpoint=f"{folder}/checkpoint-16")
