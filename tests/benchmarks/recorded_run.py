"""Records two real fine-tunes by TRL, in full and through LoRA, and audits each with one command.

    python -m tests.benchmarks.recorded_run DATA FOLDER

DATA holds banking77/. It takes about 9 minutes on one core. The callback's cost is the CPU time that is spent inside
it, from its making to its last event, as that is far less than the difference between two runs of the same training.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import datasets
import pandas as pd
import peft
import torch

from shadowgraph import AuditCallback
from shadowgraph.models.language.weights import import_bitsandbytes
from tests.language.trl_support import sft_trainer

BASE, RECORDS = "distilbert/distilgpt2", 800
LORA = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", fan_in_fan_out=True, task_type="CAUSAL_LM")
RUNS = {"full": {"learning_rate": 2e-4}, "lora": {"learning_rate": 2e-3, "peft_config": LORA}}


class Timed(AuditCallback):
    seconds = 0.0


def timed(method):
    def with_a_clock(self, *arguments, **keywords):
        started, before = time.process_time(), self.seconds
        method(self, *arguments, **keywords)
        self.seconds = before + time.process_time() - started

    return with_a_clock


for each in ("__init__", "on_train_begin", "_keep", "on_step_end", "on_save", "on_train_end"):
    setattr(Timed, each, timed(getattr(AuditCallback, each)))


def main(data, folder):
    torch.set_num_threads(1)
    import_bitsandbytes()
    questions = pd.read_csv(data / "banking77/train.csv.gz")["text"].str.strip().drop_duplicates()
    records = datasets.Dataset.from_dict({"text": questions.sample(RECORDS, random_state=0).tolist()})
    for name, settings in RUNS.items():
        callback = Timed(records, held_out=0.25)
        run = {"num_train_epochs": 2, "train_sampling_strategy": "group_by_length", "logging_strategy": "no"}
        trainer = sft_trainer(BASE, folder / name, callback.train_dataset, callbacks=[callback], **run | settings)
        started, before = time.process_time(), callback.seconds
        trainer.train()
        training = time.process_time() - started - (callback.seconds - before)
        print(
            f"{name}: {callback.seconds:.2f} s in the callback, {callback.seconds / training:.1%} of {training:.0f} s"
        )
        subprocess.run([sys.executable, "-m", "shadowgraph", "check", callback.folder], check=True)
        summary = json.loads((callback.folder / "results/summary.json").read_text())
        print(f"{name}: {summary['headline']}, {summary['claim']}", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
