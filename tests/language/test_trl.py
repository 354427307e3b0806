"""Our tokens, masks and shadows, against those of TRL's own trainer."""

import json
import os
import sys
from datetime import date

import numpy as np
import pytest
import torch
from trl import chat_template_utils

from shadowgraph.data.examples import Examples
from shadowgraph.models.jobs import Job
from shadowgraph.models.language.packing import training_rows
from shadowgraph.models.language.reading import read_with
from shadowgraph.models.language.tuning import LanguageTuner
from tests.language.support import load, texts
from tests.language.trl_support import as_read, save_byte_base, sft_trainer

pytestmark = pytest.mark.filterwarnings("ignore:The `'keep_end'` truncation")

QWEN, LLAMA = chat_template_utils.qwen3_chat_template, chat_template_utils.llama3_2_chat_template
CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"

TEXTS = [{"text": texts(1, length, length=length)[0]} for length in (3, 12, 5, 4, 9, 3, 6, 20, 4)]
PAIRS = [{"prompt": each["text"], "completion": f" is {place}"} for place, each in enumerate(TEXTS)]
ASK, SAY = {"role": "user", "content": "Where is it?"}, {"role": "assistant", "content": "Here."}
THINK = SAY | {"reasoning_content": "It was moved."}
CALL = {
    "role": "assistant",
    "tool_calls": [{"type": "function", "function": {"name": "find", "arguments": {"what": "key", "at": "home"}}}],
}
FIND = [{"type": "function", "function": {"name": "find", "description": "Finds it."}}]
CHATS = [{"messages": [ASK, SAY]}, {"messages": [ASK, THINK, ASK, THINK]}]
WITH_TOOLS = [{"messages": [ASK, CALL, {"role": "tool", "content": "shelf"}, SAY], "tools": json.dumps(FIND)}]
CHAT_PAIRS = [{"prompt": [ASK, SAY, ASK], "completion": [THINK, ASK, SAY]}]
UNTHINKING = [{"prompt": [ASK], "completion": [SAY], "chat_template_kwargs": {"enable_thinking": False}}]
DATED = [{"messages": [ASK, SAY], "chat_template_kwargs": {"date_string": "1 May 2020"}}]
SHARED = [{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes?"}]}]


def saved(folder, rows, template=None, **arguments):
    trainer = sft_trainer(save_byte_base(folder / "base", template), folder / "tuned", rows, **arguments)
    trainer.save_model()
    return trainer, load(folder / "tuned", folder / "base")


def learned(ids, labelled):
    """What follows the last label teaches nothing, and nothing predicts the first token."""
    places = np.flatnonzero(labelled[1:]) + 1
    return [(tuple(ids[: places[-1] + 1].tolist()), tuple(places.tolist()))] if len(places) else []


def rows_in_batches(trainer):
    rows = []
    for batch in trainer.get_train_dataloader():
        for row, ids in enumerate(batch["input_ids"].numpy()):
            starts = np.flatnonzero(batch["position_ids"][row] == 0)[1:] if "position_ids" in batch else []
            pieces = zip(np.split(ids, starts), np.split(batch["labels"][row].numpy() != -100, starts), strict=True)
            rows.append([each for piece in pieces for each in learned(*piece)])
    return sorted(rows)


def our_rows(encoder, rows):
    found = training_rows(encoder, [encoder.as_trained(each) for each in as_read(rows).strings.tolist()])
    return sorted([each for window in row for each in learned(window.ids, window.scored)] for row in found)


@pytest.mark.parametrize(
    ("rows", "template", "arguments"),
    [
        ([*TEXTS, {"text": "<s>It has both markers.</s>"}], None, {}),
        (PAIRS, None, {"max_length": 24}),
        (PAIRS, None, {"max_length": 16, "truncation_mode": "keep_end", "completion_only_loss": False}),
        (PAIRS, None, {"max_length": 48, "packing": True}),
        (TEXTS, None, {"max_length": 32, "packing": True, "packing_strategy": "bfd_split"}),
        (TEXTS, None, {"max_length": 32, "packing": True, "packing_strategy": "wrapped"}),
        (CHATS, QWEN, {}),
        (CHATS, QWEN, {"assistant_only_loss": True}),
        (WITH_TOOLS, QWEN, {"assistant_only_loss": True}),
        (CHAT_PAIRS, QWEN, {}),
        (CHAT_PAIRS, QWEN, {"assistant_only_loss": True}),
        (CHAT_PAIRS, QWEN, {"assistant_only_loss": True, "completion_only_loss": False}),
        (UNTHINKING, QWEN, {}),
        (DATED, LLAMA, {}),
    ],
    ids=lambda each: "" if isinstance(each, str | list) else ",".join(map(str, (each or {}).values())),
)
def test_shadows_train_on_trls_batches_and_the_audit_scores_their_labels(tmp_path, rows, template, arguments):
    trainer, model = saved(tmp_path, rows, template, **arguments)
    encoder, theirs, records = model.recipe.encoder, rows_in_batches(trainer), as_read(rows).strings.tolist()
    assert our_rows(encoder, rows) == theirs
    if arguments.get("packing_strategy") == "wrapped":
        assert ["wrapped packing" in each for each in encoder.doubts(records)] == [True]
        return
    scored = [each for record in records for w in encoder.windows(record) for each in learned(w.ids, w.scored)]
    # The token after a start token is learned, and not scored.
    expected = [(ids, tuple(at for at in places if at > 1 or ids[0])) for row in theirs for ids, places in row]
    assert (sorted(scored), encoder.doubts(records)) == (sorted(each for each in expected if each[1]), [])


def test_a_template_that_prints_the_date_gets_the_day_of_training_or_a_doubt(tmp_path):
    before = date.today()
    trainer, _ = saved(tmp_path, CHATS, LLAMA)
    os.utime(tmp_path / "tuned/config.json", (1e9, 1e9))
    guessing, *told = (
        load(tmp_path / "tuned", tmp_path / "base", **options).recipe.encoder
        for options in ({}, {"date": str(before)}, {"date": str(date.today())})  # The test may cross midnight.
    )
    records = as_read(CHATS).strings.tolist()
    assert rows_in_batches(trainer) in [our_rows(each, CHATS) for each in told]
    assert "Sep 2001" in guessing.decode(guessing.encode(records[0]).ids)
    assert (["--option date=" in each for each in guessing.doubts(records)], told[0].doubts(records)) == ([True], [])
    assert guessing.identity() != told[0].identity()


def test_without_trl_its_own_template_is_in_doubt(tmp_path, monkeypatch):
    saved(tmp_path, CHATS, QWEN, assistant_only_loss=True)
    monkeypatch.setitem(sys.modules, "trl.chat_template_utils", None)
    (doubt,) = load(tmp_path / "tuned", tmp_path / "base").recipe.encoder.doubts(as_read(CHATS).strings.tolist())
    assert "Install the version of trl" in doubt


@pytest.mark.parametrize(
    ("rows", "template", "arguments"),
    [(CHATS, QWEN, {}), (CHATS, QWEN, {"assistant_only_loss": True}), (SHARED, CHATML, {})],
    ids=["all", "answers", "roles"],
)
def test_with_no_trainers_files_one_of_the_readings_is_trls(tmp_path, rows, template, arguments):
    trainer, _ = saved(tmp_path, rows, template, **arguments)
    (tmp_path / "tuned/training_args.bin").unlink()
    model, examples = load(tmp_path / "tuned", tmp_path / "base"), examples_of(rows)
    encoders = [model.recipe.encoder.with_options(each.options) for each in model.readings(examples, read_with)]
    assert rows_in_batches(trainer) in [our_rows(each, rows) for each in encoders]


@pytest.mark.parametrize("has_end", [True, False])
def test_with_no_trainers_files_the_model_shows_whether_it_learned_an_end_token(tmp_path, has_end):
    base = save_byte_base(tmp_path / "base")
    ids = load(base, base).recipe.encoder.tokenizer([each["text"] for each in TEXTS])["input_ids"]
    rows = TEXTS if has_end else [{"input_ids": each} for each in ids]
    trainer = sft_trainer(base, tmp_path / "tuned", rows, max_steps=5, learning_rate=0.01)
    trainer.train()
    trainer.model.save_pretrained(tmp_path / "tuned")
    (reading,) = load(tmp_path / "tuned", base).readings(examples_of(TEXTS), read_with)
    assert reading.options == ({"trainer": "trl"} if has_end else {})


def examples_of(rows):
    return Examples([str(row) for row in range(len(rows))], as_read(rows), np.zeros(len(rows)), [])


@pytest.mark.parametrize("arguments", [{"packing": True, "max_length": 48}, {"loss_type": "dft"}])
def test_a_shadow_of_the_same_records_is_the_model_that_trl_trains(tmp_path, arguments):
    whole_batches = {"per_device_train_batch_size": 16, "num_train_epochs": 6, "learning_rate": 0.02}
    trainer = sft_trainer(save_byte_base(tmp_path / "base"), tmp_path / "tuned", TEXTS, **whole_batches | arguments)
    trainer.train()
    trainer.save_model()
    model, examples = load(tmp_path / "tuned", tmp_path / "base"), examples_of(TEXTS)
    (shadow,) = LanguageTuner(model.recipe, examples, "fp32").train([Job("all", np.ones(len(TEXTS), bool), 0)])
    target = model.predict(examples).detail.own_T
    assert target.mean() > -5  # The base gives about -5.6.
    np.testing.assert_allclose(shadow.detail.own_T, target, atol=0.01)


@pytest.mark.parametrize(
    ("optimizer", "rate", "unknown"),
    [(None, 0.001, []), (lambda weights: torch.optim.SGD(weights, 0.3), 0.3, ["don't follow from its arguments"])],
)
def test_the_logs_give_away_a_runs_own_optimiser(tmp_path, optimizer, rate, unknown):
    run = {"learning_rate": 0.001, "max_steps": 6, "warmup_steps": 2, "logging_steps": 2}
    trainer = sft_trainer(save_byte_base(tmp_path / "base"), tmp_path / "tuned", TEXTS, optimizer=optimizer, **run)
    trainer.train()
    trainer.save_model()
    (without_state,) = load(tmp_path / "tuned", tmp_path / "base").unknowns([])
    assert "unknown whether the run stopped early, or had an optimiser" in without_state
    trainer.save_state()
    model = load(tmp_path / "tuned", tmp_path / "base")
    assert model.recipe.hyperparameters.learning_rate == rate
    assert all(words in sentence for words, sentence in zip(unknown, model.unknowns([]), strict=True))
