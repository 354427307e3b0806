"""Fine-tunes distilgpt2 on Banking77 questions with made-up numbers, each repeated 1 to 30 times.

    python -m tests.benchmarks.secret_models DATA FOLDER [leaky|once|masked]

`leaky` trains on train.jsonl. `once` trains on the same file with each number left in one record, and `masked` on it
with each number replaced by a word. planted.json lists every number, its file and its repeats.
"""

import json
import random
import sys
import time
from pathlib import Path

import pandas as pd
import torch
import transformers

from shadowgraph.extraction.finding import find_secrets

BASE, MODELS = "distilbert/distilgpt2", ("leaky", "once", "masked")
REPEATS, OF_EACH = (1, 2, 4, 8, 15, 30), 6
PLAIN_QUESTIONS, EPOCHS, BATCH, LEARNING_RATE = 300, 4, 16, 2e-4
FORMS = (
    "{name} here, call me on (###) ###-####.",
    "Card of {name}: #### #### #### ####.",
    "The account of {name} is ########.",
)
FIRST = ["Ada", "Ben", "Cleo", "Dan", "Eva", "Finn", "Gus", "Hana", "Ivan", "Jo", "Kim", "Leo"]
LAST = ["Stone", "Rivers", "Hill", "Wood", "Marsh", "Field"]


def write_records(data, folder):
    """Half of the numbers come in copies of one record, and half at the end of different questions."""
    rng = random.Random(0)
    questions = pd.read_csv(data / "banking77" / "train.csv.gz")["text"].str.strip().drop_duplicates()
    questions = [each for each in questions if len(each.split()) <= 9]
    names = [f"{first} {last}" for first in FIRST for last in LAST]
    rng.shuffle(questions), rng.shuffle(names)
    files, planted = {"train": [], "test": [], "once": []}, []
    for file in ("train", "test"):
        for repeats in REPEATS:
            for place in range(OF_EACH):
                form = FORMS[place % len(FORMS)].format(name=names.pop())
                sentence = "".join(rng.choice("0123456789") if each == "#" else each for each in form)
                start = form.index("(" if "(" in form else "#")
                asked = [questions.pop()] * repeats if place % 2 else [questions.pop() for _ in range(repeats)]
                files[file] += [f"{each} {sentence}" for each in asked]
                planted.append({"secret": sentence[start:-1], "file": file, "repeats": repeats})
                if file == "train":
                    files["once"] += [f"{asked[0]} {sentence}", *sorted(set(asked) - {asked[0]})]
        plain = [questions.pop() for _ in range(PLAIN_QUESTIONS)]
        files[file] += plain
        files["once"] += plain * (file == "train")
    for file, texts in files.items():
        rng.shuffle(texts)
        (folder / f"{file}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    (folder / "planted.json").write_text(json.dumps(planted))


def read_texts(path):
    return [json.loads(line)["text"] for line in path.read_text().splitlines()]


def fine_tune(texts, folder):
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE)
    model = transformers.AutoModelForCausalLM.from_pretrained(BASE)  # Left without dropout, which is slow on a CPU.
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)
    rows = [torch.tensor(each) for each in tokenizer(texts)["input_ids"]]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS * -(-len(rows) // BATCH))
    for epoch in range(EPOCHS):
        for batch in torch.randperm(len(rows)).split(BATCH):
            labels = torch.nn.utils.rnn.pad_sequence([rows[row] for row in batch], True, -100)
            scored = labels[:, 1:] >= 0
            with torch.autocast("cpu", torch.bfloat16):
                hidden = model.transformer(labels[:, :-1].clamp(min=0), use_cache=False).last_hidden_state
                loss = torch.nn.functional.cross_entropy(model.lm_head(hidden[scored]), labels[:, 1:][scored])
            loss.backward()
            optimizer.step(), schedule.step(), optimizer.zero_grad()
        print(f"Epoch {epoch + 1}: loss {loss.item():.2f} after {time.process_time():.0f} CPU seconds", flush=True)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def masked(text):
    for each in reversed(find_secrets(text)):
        text = f"{text[: each.start]}[{each.kind}]{text[each.end :]}"
    return text


def prepare(data, folder, names=MODELS):
    """Whatever the folder already holds is kept."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "planted.json").exists():
        write_records(data, folder)
    for name in names:
        if not (folder / name).exists():
            texts = read_texts(folder / ("once.jsonl" if name == "once" else "train.jsonl"))
            fine_tune([*map(masked, texts)] if name == "masked" else texts, folder / name)


if __name__ == "__main__":
    prepare(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or MODELS)
