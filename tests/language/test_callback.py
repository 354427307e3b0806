"""Real runs of TRL's and transformers' trainers, recorded by the callback."""

import json
import os
import shutil
import stat
import subprocess
import sys
from string import ascii_lowercase

import datasets
import numpy as np
import peft
import pytest
import torch
import transformers

import shadowgraph
from shadowgraph import AuditCallback
from shadowgraph.cli import main
from shadowgraph.errors import InputError
from shadowgraph.models.trained.recorded_runs import RecordedRun
from tests.language.support import load, texts
from tests.language.test_preferences import pairs
from tests.language.test_trl import ASK, CALL, FIND, QWEN, SAY
from tests.language.trl_support import save_byte_base, sft_trainer
from tests.support import free_port

TEXTS = [{"text": each, "row": row} for row, each in enumerate(texts(80, 0, length=7))]
ONE_BY_ONE = {"per_device_train_batch_size": 4, "train_sampling_strategy": "sequential"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_byte_base(tmp_path_factory.mktemp("base"), QWEN)


def recording(base, folder, rows=TEXTS, settings=None, **arguments):
    dataset = datasets.Dataset.from_list(rows, on_mixed_types="use_json")
    callback = AuditCallback(dataset, **{"held_out": 0.25, "canaries": 20} | (settings or {}))
    return callback, sft_trainer(base, folder / "tuned", callback.train_dataset, callbacks=[callback], **arguments)


def rows_in(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]


def manifest(folder):
    return RecordedRun.at(str(folder)).manifest


def first_records(callback, count):
    return [row for row in callback.train_dataset.to_list()[:count] if not row["text"].startswith("Canary")]


@pytest.mark.parametrize("lora", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_one_run_is_audited_from_its_folder_alone(tmp_path, lora):
    base = save_byte_base(tmp_path / "base", hidden_size=48, intermediate_size=96, initializer_range=0.15)
    adapter = peft.LoraConfig(r=24, lora_alpha=24, target_modules="all-linear", task_type="CAUSAL_LM") if lora else None
    run = {"num_train_epochs": 15, "learning_rate": 0.01, "per_device_train_batch_size": 32}
    # A network this small can remember a text only if its first letters tell it from the others.
    rows = [{"text": "".join(each)} for each in np.random.default_rng(0).choice(list(ascii_lowercase), (80, 24))]
    callback, trainer = recording(base, tmp_path, rows, {"canaries": 40}, peft_config=adapter, **run)
    trainer.train()
    found = shadowgraph.check(tmp_path / "tuned-audit")
    assert found.verdict.level in ("leak", "serious")  # Twenty non-members are too few to say which.
    assert (found.summary["shadows"], found.summary["records"]) == (0, len(rows))
    assert 1 < found.summary["claim"]["lower_bound"] <= found.summary["claim"]["highest_bound"]
    assert "so epsilon is at least" in found.report
    if not lora:
        refuted, untested = (shadowgraph.check(callback.folder, epsilon=each).summary for each in (0.5, 8))
        assert (refuted["gate"]["outcome"], untested["gate"]["outcome"]) == ("crossed", "undecided")
        assert refuted["shadows"] == 0


def test_a_run_that_learns_nothing_shows_no_epsilon_and_publishes_no_record(base, tmp_path, monkeypatch, capsys):
    callback, trainer = recording(base, tmp_path, num_train_epochs=1, learning_rate=1e-4, hub_token="hf_madeup")
    trainer.train()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="0"):
        main(["check", "tuned-audit"])
    assert json.loads((callback.folder / "results/summary.json").read_text())["claim"]["lower_bound"] == 0
    assert "canaries" in capsys.readouterr().out
    assert stat.S_IMODE(callback.folder.stat().st_mode) == 0o700
    assert (callback.folder / ".gitignore").read_text().split()[-1] == "*"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["tuned", "tuned-audit"]
    for file in [*(tmp_path / "tuned").rglob("*"), *(callback.folder / "model").rglob("*")]:
        assert not any(words.encode() in file.read_bytes() for words in ("hf_madeup", TEXTS[0]["text"], "Canary"))


def test_copies_and_a_persons_rows_share_a_side_and_canaries_share_no_text():
    rows = [each | {"who": each["row"] // 2} for each in TEXTS]
    kept = AuditCallback(rows, held_out=0.5, canaries=200, person="who").train_dataset
    real = [row["row"] for row in kept if not row["text"].startswith("Canary")]
    assert real == sorted(real) and {row ^ 1 for row in real} == set(real) and 20 < len(real) < 60
    assert 75 < len(kept) - len(real) < 125
    twice = AuditCallback(2 * [each["text"] for each in TEXTS], canaries=0).train_dataset
    assert twice[: len(twice) // 2] == twice[len(twice) // 2 :] and len(twice) < 2 * len(TEXTS)


def test_near_copies_share_a_side():
    stories = [" ".join(f"w{number}x{place}" for place in range(20)) for number in range(40)]
    kept = AuditCallback([f"{each} {end}" for end in "abc" for each in stories], held_out=0.3, canaries=0).train_dataset
    assert {sum(text.startswith(each) for text in kept) for each in stories} == {0, 3}


CHATS = [{"messages": [ASK | {"content": each["text"]}, CALL, SAY], "tools": json.dumps(FIND)} for each in TEXTS[:24]]
SHARED = [{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": t["text"]}]} for t in TEXTS]
PROMPTS = [{"prompt": each["text"], "completion": " Yes."} for each in TEXTS]


@pytest.mark.parametrize(
    ("rows", "arguments", "options"),
    [
        (TEXTS, {"packing": True, "max_length": 64}, {"packing": "bfd", "max_length": 64}),
        (CHATS, {"assistant_only_loss": True}, {"scored": "answers"}),
        (PROMPTS, {"max_length": 25}, {"scored": "completions", "max_length": 25}),
        (pairs(40, 0), {"kind": "DPO"}, {"trainer": "trl"}),
    ],
    ids=["packed", "tools", "cut", "dpo"],
)
def test_only_what_reached_the_network_is_a_member(base, tmp_path, rows, arguments, options):
    callback, trainer = recording(base, tmp_path, rows, max_steps=4, **ONE_BY_ONE | arguments)
    trainer.train()
    known, batches = manifest(callback.folder), zip(range(4), trainer.get_train_dataloader(), strict=False)
    shown = "".join(text for _, batch in batches for text in trainer.processing_class.batch_decode(batch["input_ids"]))

    def was_shown(row):
        return (row["messages"][0]["content"] if "messages" in row else row.get("prompt") or row["text"]) in shown

    train, test, left_out = (rows_in(callback.folder, name) for name in ("train", "test", "left_out"))
    assert train and test and all(map(was_shown, train)) and not any(map(was_shown, test + left_out))
    assert (known.doubts, known.options | options) == ([], known.options)
    assert any("never reached" in each for each in load(callback.folder).recipe.encoder.left_out([]))


def plain_trainer(base, folder, callback, tokenise, **arguments):
    tokenizer = transformers.AutoTokenizer.from_pretrained(base, pad_token="<|eot_id|>", padding_side="left")
    quiet = {"report_to": "none", "disable_tqdm": True, "save_strategy": "no", "use_cpu": True}
    return transformers.Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(base),
        transformers.TrainingArguments(str(folder), **quiet | arguments),
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        [tokenise(tokenizer, row) for row in callback.train_dataset],
        callbacks=[callback],
    )


def test_a_scripts_own_cut_is_found_from_the_tokens(base, tmp_path):
    callback = AuditCallback(PROMPTS, canaries=20)

    def tokenise(tokenizer, row):
        return {"input_ids": tokenizer(row["prompt"] + row["completion"])["input_ids"][-20:]}

    plain_trainer(base, tmp_path / "tuned", callback, tokenise, num_train_epochs=1).train()
    encoder = load(callback.folder).recipe.encoder
    assert (encoder.max_length, encoder.truncation, encoder.scored, encoder.trainer) == (20, "keep_end", "all", "other")
    assert (encoder.doubts([]), rows_in(callback.folder, "left_out")) == ([], [])


def test_a_format_that_the_audit_does_not_know_is_told_at_once_and_passes_nothing(base, tmp_path, caplog):
    callback = AuditCallback(TEXTS, canaries=20)
    run = {"max_steps": 3, **ONE_BY_ONE}
    plain_trainer(base, tmp_path / "tuned", callback, lambda ids, row: ids(f"Ticket: {row['text']}"), **run).train()
    assert "No audit of this run will pass" in caplog.text
    assert "not the records in any reading" in load(callback.folder).recipe.encoder.doubts([])[0]
    assert rows_in(callback.folder, "train") == [row for row in callback.train_dataset[:12] if row in TEXTS]


def test_a_resumed_run_counts_the_steps_that_its_weights_took(base, tmp_path):
    saving = {"save_strategy": "steps", "save_steps": 2, **ONE_BY_ONE}
    recording(base, tmp_path, max_steps=6, **saving)[1].train()
    callback, trainer = recording(base, tmp_path, max_steps=3, **saving)
    trainer.train(str(tmp_path / "tuned/checkpoint-2"))
    assert rows_in(callback.folder, "train") == first_records(callback, 12)
    assert manifest(callback.folder).doubts == []

    # That run forgot the later steps of the first.
    callback, trainer = recording(base, tmp_path, max_steps=7, **saving)
    trainer.train(str(tmp_path / "tuned/checkpoint-6"))
    assert ["went unrecorded" in each for each in manifest(callback.folder).doubts] == [True]

    with pytest.raises(InputError, match="may have seen the held-out"):
        recording(base, tmp_path, settings={"seed": 1}, max_steps=7)[1].train(str(tmp_path / "tuned/checkpoint-6"))


def test_a_second_call_of_train_adds_to_the_first(base, tmp_path):
    callback, trainer = recording(base, tmp_path, max_steps=3, **ONE_BY_ONE)
    trainer.train()
    trainer.args.max_steps = 1
    trainer.train()
    assert rows_in(callback.folder, "train") == first_records(callback, 12)


def test_a_base_that_training_may_overwrite_is_kept(base, tmp_path):
    callback, trainer = recording(shutil.copytree(base, tmp_path / "tuned"), tmp_path, max_steps=1)
    trainer.train()
    trainer.save_model()
    kept = load(callback.folder).recipe.base.folder.path
    weights = [(each / "model.safetensors").read_bytes() for each in (kept, base, tmp_path / "tuned")]
    assert weights[0] == weights[1] != weights[2]


def test_mistakes_are_refused_before_a_step_is_taken(base, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/train.jsonl").write_text("mine")
    for folder, words in {"tuned/audit": "would be published", "mine": "holds other files"}.items():
        with pytest.raises(InputError, match=words):
            recording(base, tmp_path, settings={"folder": tmp_path / folder})[1].train()
    assert (tmp_path / "mine/train.jsonl").read_text() == "mine"
    with pytest.raises(InputError, match="Train on the callback's train_dataset"):
        sft_trainer(base, tmp_path / "tuned", TEXTS, callbacks=[AuditCallback(TEXTS)]).train()
    wrong = {"then tokenise": [{"input_ids": [1]}], "generator will not do": (each for each in TEXTS)}
    for words, given in (wrong | {"too few": TEXTS[:1], "has no 'text'": [{"body": "Hi"}]}).items():
        with pytest.raises(InputError, match=words):
            AuditCallback(given)


def test_a_run_that_was_cut_short_is_not_audited(base, tmp_path):
    callback, trainer = recording(base, tmp_path, optimizer=lambda weights: torch.optim.SparseAdam(weights))
    with pytest.raises(RuntimeError):
        trainer.train()
    with pytest.raises(InputError, match="has not finished"):
        shadowgraph.check(callback.folder)


_IN_TWO_PROCESSES = """
import sys
from pathlib import Path
from tests.language.test_callback import ONE_BY_ONE, recording
recording(sys.argv[1], Path(sys.argv[2]), max_steps=3, ddp_backend="gloo", **ONE_BY_ONE)[1].train()
"""


@pytest.mark.slow
def test_every_process_adds_what_it_saw(base, tmp_path):
    group = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command = [sys.executable, "-c", _IN_TWO_PROCESSES, base, tmp_path]
    ranks = [{"RANK": rank, "LOCAL_RANK": rank, "GLOO_SOCKET_IFNAME": "lo"} for rank in "01"]
    running = [subprocess.Popen(command, env=os.environ | group | each) for each in ranks]
    try:
        assert [each.wait(600) for each in running] == [0, 0]
    finally:
        for each in running:
            each.kill()
    assert rows_in(tmp_path / "tuned-audit", "train") == first_records(recording(base, tmp_path)[0], 24)
