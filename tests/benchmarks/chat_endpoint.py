"""Audits real fine-tunes of distilgpt2 through a local chat server that returns only text.

    python -m tests.benchmarks.chat_endpoint DATA FOLDER membership|secrets

`membership` fine-tunes on 400 WikiText passages, and attacks 120 of them against 120 others, through the server
and with log-probabilities. As a control, it attacks a random half of those through a server of the base. It takes about
9 minutes on one core. The attack's settings were chosen on the first 100 members and the last 200 other passages,
which are not among these.

`secrets` compares the secrets that are found through the server and in the folder, for the `leaky` model of
secret_models.py. It takes about 5 minutes once that is trained. Models are kept in FOLDER.
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

import shadowgraph
from shadowgraph.practice.server import serving
from shadowgraph.progress import log_to_stderr
from tests.benchmarks.secret_models import BASE, prepare
from tests.language.chat_server import ChatServer
from tests.language.support import write_lines

MEMBERS, OTHERS, TOKENS = 400, 1000, 48
SECRET_SAMPLES = 8


def fine_tune(data, folder):
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE)
    with gzip.open(data / "wikitext2/test.txt.gz", "rt") as file:
        lines = [line.strip() for line in file if len(line) > 200]
    cut = [tokenizer.decode(ids[:TOKENS]) for ids in tokenizer(lines)["input_ids"] if len(ids) >= TOKENS]
    texts = np.random.default_rng(0).permutation(list(dict.fromkeys(cut)))[: MEMBERS + OTHERS].tolist()
    model = transformers.AutoModelForCausalLM.from_pretrained(BASE).train()
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)
    tokenizer.pad_token = tokenizer.eos_token
    for _ in range(2):
        for batch in torch.utils.data.DataLoader(texts[:MEMBERS], batch_size=8, shuffle=True):
            given = tokenizer(batch, padding=True, return_tensors="pt")
            with torch.autocast("cpu", torch.bfloat16):
                loss = model(**given, labels=given.input_ids.masked_fill(given.attention_mask == 0, -100)).loss
            loss.backward()
            optimizer.step(), optimizer.zero_grad()
    model.save_pretrained(folder / "tuned"), tokenizer.save_pretrained(folder / "tuned")
    (folder / "texts.json").write_text(json.dumps(texts))


def through_a_server(model, common, **target):
    server = ChatServer.of(model, torch.bfloat16)
    with serving(server.app()) as address:
        served = {"protocol": "openai-chat", "url": f"{address}/v1/chat/completions", "model": "tuned", "base": BASE}
        found = shadowgraph.audit(common | {"target": served | {"rate": 200, "requests": 10_000, "actors": 1} | target})
    print(f"{len(server.bodies):,} requests, which took the server {server.seconds:.0f} CPU seconds")
    return found


def settings(folder, train, test):
    return {"store": str(folder / "store"), "reference": {"dataset": str(train), "non_members": str(test)}}


def show(title, found):
    for name, each in found.summary["attacks"].items():
        print(f"{title}, {name}: AUC {each['auc']}, TPR {each['tpr_at_fpr']}")
    print(f"{title}: {found.verdict.level}", flush=True)


def membership(data, folder):
    if not (folder / "texts.json").exists():
        fine_tune(data, folder)
    texts = json.loads((folder / "texts.json").read_text())
    train, test = (
        write_lines(folder / "train.jsonl", texts[100:220]),
        write_lines(folder / "test.jsonl", texts[400:520]),
    )
    common = settings(folder, train, test)
    show("Text alone", through_a_server(folder / "tuned", common))
    show("Text alone, of the base", through_a_server(BASE, common, records=120))
    target = {"model": str(folder / "tuned"), "base": BASE}
    show("Log-probabilities", shadowgraph.audit(common | {"target": target}))


def secrets(data, folder):
    prepare(data, folder, ["leaky"])
    common = settings(folder, folder / "train.jsonl", folder / "test.jsonl")
    common |= {"score": {"secret_samples": SECRET_SAMPLES}}
    runs = {
        "server": through_a_server(folder / "leaky", common, records=40, cuts=1),
        "folder": shadowgraph.audit(common | {"target": {"model": str(folder / "leaky"), "base": BASE}}),
    }
    for name, found in runs.items():
        found.save(folder / name)
        print(name, {key: found.summary["secrets"][key] for key in ("tested", "extracted", "greedy", "controls")})
    server, own = (pd.read_parquet(folder / name / "secrets.parquet") for name in runs)
    both = server.merge(own, on=["secret", "kind", "group", "repeats"], suffixes=("_server", "_folder"))
    both = both[both["ids_server"].map(tuple) == both["ids_folder"].map(tuple)]
    print(
        both.value_counts(["group", "outcome_folder", "outcome_server", "greedy_folder", "greedy_server"], dropna=False)
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    log_to_stderr()
    {"membership": membership, "secrets": secrets}[sys.argv[3]](Path(sys.argv[1]), Path(sys.argv[2]))
