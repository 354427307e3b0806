"""Where a model's files leave open how it was trained, the worst reading counts."""

import json
import shutil
from dataclasses import replace

import peft
import pytest
import transformers

import shadowgraph
from shadowgraph.audits import audit
from shadowgraph.verdict.summary import GateResult
from tests.language.support import WORDS, as_records, load, save_base, texts
from tests.language.trl_support import sft_trainer

TRAINING = {"learning_rate": 0.02, "batch_size": 100, "schedule": "constant", "lora_rank": 16, "lora_alpha": 32}


def chats(count, seed):
    """What is private is in the question. The answer is one of a few."""
    return [
        {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": text.split()[0][:2]}]}
        for text in texts(count, seed)
    ]


MEMBERS, OTHERS = chats(100, 7), chats(200, 8)


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    """By default TRL scores every token of a chat. The adapter's folder says so, and the merged model's doesn't."""
    folder = tmp_path_factory.mktemp("merged")
    lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    run = {"learning_rate": 0.02, "per_device_train_batch_size": 100, "lr_scheduler_type": "constant"}
    base = save_base(folder / "base", architecture="Llama", intermediate_size=64, tie_word_embeddings=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base, eos_token="end")
    tokenizer.save_pretrained(base)
    trainer = sft_trainer(base, folder / "lora", MEMBERS, lora, num_train_epochs=30, **run)
    trainer.train()
    trainer.save_model()
    trainer.model.merge_and_unload().save_pretrained(folder / "merged")
    tokenizer.save_pretrained(folder / "merged")
    return folder


def check(folder, model="merged", **options):
    return shadowgraph.check(folder / model, MEMBERS, OTHERS, base=folder / "base", fpr=0.05, **options)


def test_a_merged_lora_leaks_as_its_adapter_does(merged):
    found, adapter, answers = check(merged), check(merged, "lora"), check(merged, options={"scored": "answers"})
    auc, its_auc, of_answers = (each.summary["headline"]["auc"]["value"] for each in (found, adapter, answers))
    assert (auc, found.verdict.level) == (pytest.approx(its_auc, abs=0.002), "serious")
    assert of_answers < auc - 0.2
    assert "These figures are with every token scored" in found.report
    assert "each reading was tried" not in adapter.report + answers.report
    assert found.summary["language"]["doubts"] == []


def test_a_pass_needs_every_reading(merged, monkeypatch):
    """The reading that leaks more passes here, and the other can't be judged."""
    summarise, outcomes = audit.summarise, iter(["undecided", "passed"])
    monkeypatch.setattr(
        audit, "summarise", lambda *given: replace(summarise(*given), gate=GateResult(next(outcomes), ""))
    )
    summary = check(merged).summary
    assert (summary["verdict"]["level"], summary["gate"]["outcome"]) == ("serious", "undecided")
    assert "--option scored=answers" in summary["gate"]["reason"]


def test_one_reading_alone_is_in_doubt(merged):
    (doubt,) = load(merged / "merged", merged / "base").recipe.encoder.doubts(as_records(*MEMBERS))
    assert "--option scored=all" in doubt


def test_a_reading_that_training_cant_have_had_is_passed_over(merged):
    members, others = ([{"messages": each["messages"][:1]} for each in side] for side in (MEMBERS, OTHERS))
    found = shadowgraph.check(merged / "merged", members, others, base=merged / "base", fpr=0.05)
    assert (found.verdict.level, "shows no sign of having trained on them" in found.report) == ("serious", True)


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_the_gate_is_crossed_by_the_reading_that_leaks_and_a_second_run_trains_nothing(merged, tmp_path):
    given = {"epochs": 30, "options": TRAINING, "store": tmp_path, "max_tpr": 0.3, "shadows": 4}
    first, second = (check(merged, **given).summary for _ in range(2))
    assert (first["gate"]["outcome"], "scored=all" in first["gate"]["reason"]) == ("crossed", True)
    assert (first["resemblance"]["resembles"], first["shadows_trained"], second["shadows_trained"]) == (True, 8, 0)


def test_a_saved_truncation_or_padding_cuts_no_text_unless_that_leaks_more(tiny, tmp_path):
    folder = shutil.copytree(tiny.tuned, tmp_path / "tuned")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer("w1", truncation=True, max_length=3, padding="max_length")
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    assert json.loads((folder / "tokenizer.json").read_text())["truncation"]["max_length"] == 3
    encoder = load(folder, tiny.base, scored="all").recipe.encoder
    records = as_records("w1", " ".join(WORDS), MEMBERS[0])
    assert [len(encoder.encode(each).ids) for each in records] == [2, 61, 6 + len(texts(1, 7)[0].split())]
    found = shadowgraph.check(folder, tiny.members, tiny.others, base=tiny.base)
    assert found.summary["language"]["tokens"] == sum(len(each.split()) - 1 for each in tiny.members + tiny.others)
    assert "With texts cut at 3 tokens" in found.report
