"""How much of a language model's leak is found with no shadows, with 2, with 4 and with 8.

    python -m tests.benchmarks.language_evidence FOLDER

It pretrains a small GPT-2 on WikiText, and fine-tunes it ten times under each of several settings. Each of the last
two is attacked with the first ones as shadows, and the figures are their means. Token tables are kept in FOLDER.
"""

import gzip
import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import tokenizers
import torch
import transformers

import shadowgraph
from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.predictions import to_table
from shadowgraph.inputs import Passages
from shadowgraph.models.jobs import Job
from shadowgraph.models.language.tuning import LanguageTuner
from shadowgraph.models.trained.loading import from_location
from shadowgraph.models.trained.model import Loading
from shadowgraph.progress import log
from shadowgraph.shadows.splits import shadow_members
from tests.support import REAL_DATA

RECORDS, MODELS = 2000, 10
SETTINGS = {
    "wiki-gentle": {"epochs": 1, "learning_rate": 2e-4},
    "wiki-firm": {"epochs": 2, "learning_rate": 1e-3},
    "bank-gentle": {"epochs": 1, "learning_rate": 1e-3},
    "bank-firm": {"epochs": 3, "learning_rate": 2e-3},
}


def lines(split):
    with gzip.open(REAL_DATA / f"wikitext2/{split}.txt.gz", "rt") as file:
        return [line.strip() for line in file if len(line) > 200]


def pretrain(folder):
    torch.manual_seed(0)
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(lines("valid"), 1024, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer)
    size = {"n_embd": 64, "n_layer": 2, "n_head": 2, "n_positions": 64, "bos_token_id": None, "eos_token_id": None}
    dropout = dict.fromkeys(("attn_pdrop", "resid_pdrop", "embd_pdrop"), 0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=1024, **size, **dropout))
    stream = torch.tensor(tokenizer(" ".join(lines("valid")))["input_ids"]).unfold(0, 64, 1)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, 1000)
    for _ in range(1000):
        batch = stream[torch.randint(len(stream), (12,))]
        model(batch, labels=batch).loss.backward()
        optimizer.step(), schedule.step(), optimizer.zero_grad()
    model.save_pretrained(folder), tokenizer.save_pretrained(folder)


def records(source):
    if source == "wiki":
        texts = [" ".join(line.split()[start : start + 14]) for start in (0, 20) for line in lines("test")]
    else:
        texts = pd.read_csv(REAL_DATA / "banking77/test.csv.gz")["text"].str.strip()
    texts = np.random.default_rng(0).permutation(list(dict.fromkeys(texts)))[:RECORDS].tolist()
    ids = [f"r{row:04d}" for row in range(RECORDS)]
    return Examples(ids, Passages.holding([{"text": each} for each in texts]), np.zeros(RECORDS), [])


def fine_tune(base, name, folder):
    examples, (model, _) = records(name.split("-")[0]), from_location(str(base), Loading(base=str(base)))
    recipe = model.recipe.overridden(
        {"learning_rate": SETTINGS[name]["learning_rate"], "batch_size": 16}, SETTINGS[name]["epochs"]
    )
    jobs = [Job(str(number), shadow_members(np.arange(RECORDS), 0, number), number) for number in range(MODELS)]
    folder.mkdir()
    for each in LanguageTuner(recipe, examples, "fp32").train(jobs):
        table = to_table(each.detail.as_predictions(examples.ids), each.job.members)
        pq.write_table(table, folder / f"{each.job.name}.parquet")
    pq.write_table(to_table(model.predict(examples)), folder / "base.parquet")


def main(folder):
    torch.set_num_threads(1)
    log.setLevel(logging.ERROR)
    if not (folder / "base").exists():
        pretrain(folder / "base")
    for name in SETTINGS:
        if not (folder / name).exists():
            fine_tune(folder / "base", name, folder / name)
        tables = [pq.read_table(folder / name / f"{number}.parquet") for number in range(MODELS)]
        for count in (0, 2, 4, 8):
            runs = [
                shadowgraph.score(each, tables[:count], base=folder / name / "base.parquet") for each in tables[-2:]
            ]
            auc, tpr = (np.mean([run.summary["headline"][of]["value"] for run in runs]) for of in ("auc", "tpr"))
            flags = [(run.summary["flags_true_fpr"] or {}).get("value") for run in runs]
            levels = [run.verdict.level for run in runs]
            print(f"{name}, {count} shadows: AUC {auc:.3f}, TPR {tpr:.1%}, false flags {flags}, {levels}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
