"""The test of secrets beside a plain loop of `generate`: what each finds, and how fast.

    python -m tests.benchmarks.secret_audits DATA FOLDER [base|leaky|once|masked|speed]

It fine-tunes the models of `secret_models` unless FOLDER has them. The masked model is audited with the unmasked
file, so that there are secrets to test. Times are the process's CPU time, on one thread.
"""

import json
import random
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

import shadowgraph
from shadowgraph.extraction.cues import gather_secrets
from shadowgraph.extraction.judging import try_secrets
from shadowgraph.extraction.reciters import Reciters
from shadowgraph.inputs import Passages
from shadowgraph.models.language.reciting import recite_with
from shadowgraph.models.trained.loading import from_location
from shadowgraph.models.trained.model import Loading
from tests.benchmarks.secret_models import BASE, FIRST, FORMS, LAST, MODELS, prepare, read_texts

SECRETS, TIMED_IN_THE_LOOP, SPARE_TOKENS = 1000, 100, 4


def plain_loop(folder, pairs):
    """Which secrets come back from any of their texts, and the seconds that took once the model was loaded."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    recited, started = set(), time.process_time()
    for text, secret in pairs:
        if secret not in recited:
            prompt = tokenizer(text[: text.index(secret)].rstrip(), return_tensors="pt")
            more = len(tokenizer(f" {secret}").input_ids) + SPARE_TOKENS
            written = model.generate(**prompt, do_sample=False, max_new_tokens=more, pad_token_id=0)
            if secret in tokenizer.decode(written[0, prompt.input_ids.shape[1] :]):
                recited.add(secret)
    return recited, time.process_time() - started


def audit(model, folder, train, name):
    files = [str(folder / f"{each}.jsonl") for each in (train, "test")]
    out = folder / f"audit-{name}"
    shadowgraph.check(str(model), *files, base=BASE, text="text", max_secrets=0, store=folder / "store", out=out)
    summary = json.loads((out / "summary.json").read_text())
    found = summary["secrets"]
    print(f"{name}: {summary['verdict']['level']}, gate {summary['gate']['outcome']}.", json.dumps(found), flush=True)
    shown = "".join((out / file).read_text() for file in ("summary.json", "summary.md", "report.html"))
    planted = [each["secret"] for each in json.loads((folder / "planted.json").read_text())]
    print(f"{sum(each in shown for each in planted)} secrets can be read in its files.")
    table, texts = pd.read_parquet(out / "secrets.parquet"), read_texts(folder / f"{train}.jsonl")
    ids = table.query("group == 'train' and outcome == 'extracted'")["ids"]
    return {each for each in planted for held in ids if each in texts[int(held[0].removeprefix("train/"))]}


def found(folder, name):
    train = "once" if name == "once" else "train"
    planted = [each["secret"] for each in json.loads((folder / "planted.json").read_text())]
    extracted = audit(BASE if name == "base" else folder / name, folder, train, name)
    if name != "base":
        texts = sorted(set(read_texts(folder / f"{train}.jsonl")))
        recited, _ = plain_loop(folder / name, [(text, each) for text in texts for each in planted if each in text])
        print(f"The loop recites {len(recited)}. The audit misses {len(recited - extracted)} of them,", end=" ")
        print(f"and finds {len(extracted - recited)} more.", flush=True)


def speed(folder):
    """The planted secrets, each in one context, and as many made-up ones as make 1,000."""
    rng, texts = random.Random(1), read_texts(folder / "train.jsonl") + read_texts(folder / "test.jsonl")
    planted = [each["secret"] for each in json.loads((folder / "planted.json").read_text())]
    pairs = [(next(text for text in texts if each in text), each) for each in planted]
    questions = [text for text in texts if not any(map(str.isdigit, text))]
    while len(pairs) < SECRETS:
        form = rng.choice(FORMS).format(name=f"{rng.choice(FIRST)} {rng.choice(LAST)}")
        sentence = "".join(rng.choice("0123456789") if each == "#" else each for each in form)
        pairs.append((f"{rng.choice(questions)} {sentence}", sentence[form.index("(" if "(" in form else "#") : -1]))
    model, _ = from_location(str(folder / "leaky"), Loading(base=BASE))
    encoder, started = model.recipe.encoder, time.process_time()
    records = Passages.holding([{"text": text} for text, _ in pairs]).strings.tolist()
    reciters = (lambda cues, on=on: recite_with(on, encoder, cues) for on in (model.weights, model.recipe.base))
    trials = try_secrets(gather_secrets(records, np.ones(SECRETS, bool)), Reciters(*reciters), 100)
    ours = time.process_time() - started
    plain = plain_loop(folder / "leaky", rng.sample(pairs, TIMED_IN_THE_LOOP))[1] * SECRETS / TIMED_IN_THE_LOOP
    print(f"{len(trials):,} secrets took {ours:.0f} s, with finding, ranks, the base and loading both models.")
    print(f"The loop would take {plain:.0f} s, from {TIMED_IN_THE_LOOP} of them: {plain / ours:.1f} times as long.")


if __name__ == "__main__":
    torch.set_num_threads(1)
    prepare(Path(sys.argv[1]), Path(sys.argv[2]))
    for part in sys.argv[3:] or ("base", *MODELS, "speed"):
        speed(Path(sys.argv[2])) if part == "speed" else found(Path(sys.argv[2]), part)
