"""Preference pairs and calls of tools, against TRL's own trainers."""

import json
from pathlib import Path

import numpy as np
import pytest
import trl

import shadowgraph
from shadowgraph.errors import InputError
from shadowgraph.models.jobs import Job
from shadowgraph.models.language.reading import read_with
from shadowgraph.models.language.tuning import LanguageTuner
from tests.language.support import load, texts
from tests.language.test_trl import (
    ASK,
    CALL,
    CHATML,
    FIND,
    QWEN,
    SAY,
    THINK,
    examples_of,
    learned,
    our_rows,
    rows_in_batches,
)
from tests.language.test_trl import saved as trained_by_trl
from tests.language.trl_support import as_read

pytestmark = pytest.mark.filterwarnings("ignore:The `'keep_end'` truncation")

NO = {"role": "assistant", "content": "No idea."}


def pairs(count, seed):
    parts = zip(*(texts(count, 3 * seed + each, length=5) for each in range(3)), strict=True)
    return [{"prompt": prompt, "chosen": f" {good}", "rejected": f" {bad}"} for prompt, good, bad in parts]


@pytest.mark.parametrize(
    ("rows", "template", "arguments"),
    [
        (pairs(6, 0), None, {}),
        (pairs(6, 0), None, {"max_length": 16}),
        (pairs(6, 0), None, {"max_length": 20, "truncation_mode": "keep_end"}),
        ([{"chosen": "It is here", "rejected": "It is not"}, {"chosen": "It is", "rejected": "It isn't"}], None, {}),
        ([{"prompt": [ASK], "chosen": [THINK], "rejected": [NO]}], QWEN, {}),
        ([{"chosen": [ASK, SAY, ASK, SAY], "rejected": [ASK, SAY, ASK, NO]}], QWEN, {}),
        ([{"prompt": [ASK], "chosen": [CALL], "rejected": [NO], "tools": json.dumps(FIND)}], QWEN, {}),
    ],
    ids=["texts", "cut", "cut from the left", "shared start", "chats", "shared turns", "a call"],
)
def test_a_pair_is_read_as_dpo_reads_it(tmp_path, rows, template, arguments):
    trainer, model = trained_by_trl(tmp_path, rows, template, kind="DPO", **arguments)
    encoder, records = model.recipe.encoder, as_read(rows).strings.tolist()
    theirs = [
        each
        for batch in trainer.get_train_dataloader()
        for row in zip(batch["input_ids"].numpy(), batch["completion_mask"].numpy() == 1, strict=True)
        for each in learned(*row)
    ]
    sides = [side for record in records for side in encoder.pieces(encoder.as_trained(record))]
    assert sorted(each for side in sides for each in learned(side.ids, side.scored)) == sorted(theirs) != []
    assert encoder.doubts(records) == []
    assert [each.options for each in model.readings(examples_of(rows), read_with)] == [{}]


def test_a_shadow_of_the_same_pairs_is_the_model_that_dpo_trains(tmp_path):
    rows, run = pairs(8, 0), {"num_train_epochs": 6, "learning_rate": 0.02, "beta": 0.3}
    trainer, _ = trained_by_trl(tmp_path, rows, kind="DPO", **run)
    trainer.train()
    trainer.save_model()
    model, examples = load(tmp_path / "tuned", tmp_path / "base"), examples_of(rows)
    (shadow,) = LanguageTuner(model.recipe, examples, "fp32").train([Job("all", np.ones(len(rows), bool), 0)])
    target = model.predict(examples).detail.own_T
    assert target.std() > 0.3  # The base finds all tokens about as likely.
    np.testing.assert_allclose(shadow.detail.own_T, target, atol=0.01)


def test_dpo_gives_its_pairs_away_by_the_chosen_answers_lead(tmp_path):
    members, run = pairs(48, 0), {"num_train_epochs": 12, "learning_rate": 0.02, "per_device_train_batch_size": 48}
    trainer, _ = trained_by_trl(tmp_path, members, kind="DPO", **run)
    trainer.train()
    trainer.save_model()
    found = shadowgraph.check(tmp_path / "tuned", members, pairs(100, 1), base=tmp_path / "base")
    gains = found.table.to_pandas().set_index("id")["score_reference"][[f"train/{row}" for row in range(48)]]
    lengths = load(tmp_path / "tuned", tmp_path / "base").predict(examples_of(members)).detail.lengths
    margin = trainer.evaluate(trainer.train_dataset.select_columns(list(members[0])))["eval_rewards/margins"]
    assert trainer.args.beta * np.mean(gains * lengths) == pytest.approx(margin, rel=0.01)
    assert found.verdict.level in ("leak", "serious")
    assert "no better than its base" not in found.verdict.detail


def test_pairs_beside_other_texts_must_be_named():
    with pytest.raises(InputError, match="For preference pairs, name 'rejected'"):
        as_read([each | {"text": "More."} for each in pairs(2, 0)])


def _with_arguments(arguments):
    return CALL | {"tool_calls": [{"type": "function", "function": {"name": "find", "arguments": arguments}}]}


RESULT = {"role": "tool", "name": "find", "content": "shelf"}
CALLS = {
    "null content": [CALL | {"content": None}, RESULT],
    "empty content": [CALL | {"content": ""}, RESULT],
    "arguments in JSON": [_with_arguments('{"what": "clé"}') | {"content": ""}, RESULT],
    "null argument": [_with_arguments({"what": None, "at": [1, 2.5]}) | {"content": "Wait."}, RESULT],
    "two calls": [{"role": "assistant", "content": "", "tool_calls": 2 * CALL["tool_calls"]}, RESULT, RESULT],
    "structured result": [CALL | {"content": ""}, RESULT | {"content": {"at": "shelf"}}],
    "no result": [CALL | {"content": ""}, RESULT | {"content": []}],
}
PARAMETERS = {"type": "object", "properties": {"what": {"type": "string", "description": "A thing."}}}
TOOLS = [{"type": "function", "function": FIND[0]["function"] | {"parameters": PARAMETERS}}]


@pytest.mark.parametrize(
    ("name", "refused"),
    [("qwen2_5", ()), ("llama3_1", ("two calls",)), ("gptoss", ())],
)
@pytest.mark.parametrize("assistant_only_loss", [False, True])
def test_calls_of_tools_are_read_as_trl_reads_them(tmp_path, name, refused, assistant_only_loss):
    template = (Path(trl.__file__).parent / f"chat_templates/{name}.jinja").read_text()
    rows = [{"messages": [ASK, *CALLS[each], SAY], "tools": json.dumps(TOOLS)} for each in CALLS if each not in refused]
    trainer, model = trained_by_trl(tmp_path, rows, template, assistant_only_loss=assistant_only_loss, max_length=None)
    assert our_rows(model.recipe.encoder, rows) == rows_in_batches(trainer)


def test_a_calls_null_content_reaches_a_template_that_prints_it(tmp_path):
    rows = [{"messages": [ASK, *CALLS["null content"], SAY]}]
    trainer, model = trained_by_trl(tmp_path, rows, CHATML)
    assert our_rows(model.recipe.encoder, rows) == rows_in_batches(trainer)
