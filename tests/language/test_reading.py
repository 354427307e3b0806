"""Which tokens are scored, and that their values are the network's own."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch

from shadowgraph.cluster.token_tasks import read_on_workers
from shadowgraph.errors import InputError
from shadowgraph.models.language import reading
from shadowgraph.models.trained.loading import from_location
from shadowgraph.models.trained.model import Loading
from shadowgraph.tasks.language_findings import repeated_share
from tests.language.support import CONTEXT, WORDS, as_records, fine_tune, load, plainly_read, save_base, texts

CHAT = [{"role": role, "content": f"w{turn}"} for turn, role in enumerate(["user", "assistant"] * 2)]
CAPPED = {"architecture": "Gemma2", "final_logit_softcapping": 2.0, "intermediate_size": 32, "num_key_value_heads": 1}


def read(model, *passages):
    return reading.read_with(model.weights, model.recipe.encoder, as_records(*passages))


@pytest.mark.parametrize("kind", [{}, CAPPED])
def test_batches_give_what_one_text_at_a_time_does(kind, tmp_path, monkeypatch):
    monkeypatch.setitem(reading._LOGITS_HELD, "cpu", 1)  # So that the vocabulary takes several slices.
    monkeypatch.setattr(reading, "_RECORDS_HELD", 16)
    words = [f"w{number}" for number in range(600)]
    model = load(save_base(tmp_path, words=words, **kind), tmp_path)
    records, network = ["w1", *texts(20, 0, words, 20), *texts(10, 1, words, 5)], model.weights.load()
    found = read(model, *records)
    expected = [plainly_read(network, model.recipe.encoder.tokenizer(each)["input_ids"]) for each in records]
    assert found.lengths.tolist() == [len(each.split()) - 1 for each in records]
    for values, plain in zip((found.own_T, found.top_T), zip(*expected, strict=True), strict=True):
        np.testing.assert_allclose(values, np.concatenate([each[1:] for each in plain]), atol=1e-4)


def test_a_long_text_is_read_to_its_end_unless_training_cut_it(tiny):
    model, text = load(tiny.tuned, tiny.base), " ".join(WORDS)
    found, ids = read(model, text), model.recipe.encoder.tokenizer(text)["input_ids"]
    assert found.lengths.tolist() == [len(WORDS) - 1]
    np.testing.assert_allclose(found.own_T[:21], plainly_read(tiny.network, ids[: CONTEXT - 1])[0][1:], atol=1e-4)
    assert found.own_T[-1] == pytest.approx(plainly_read(tiny.network, [0, *ids[2 - CONTEXT :]])[0][-1], abs=1e-4)
    cut = load(tiny.tuned, tiny.base, max_length=10)
    assert read(cut, text).lengths.tolist() == [8]
    assert cut.recipe.encoder.left_out(as_records(text, "w1 w2"))[0].startswith("1 records were cut at 10")


@pytest.mark.parametrize(
    ("passage", "scored", "expected"),
    [
        ({"prompt": "w1 w2", "completion": " w3 w4"}, "answers", "w3 w4"),
        ({"prompt": "w1 w2", "completion": "3 w4"}, "answers", "w23 w4"),
        ({"prompt": "w1 w2", "completion": " w3 w4"}, "all", "w2 w3 w4"),
        ({"messages": CHAT}, "answers", "w1 end w3 end"),
        ({"messages": CHAT, "context": 3}, "completions", "w3 end"),
        ({"messages": CHAT[:2]}, "completions", "w0 end assistant w1 end"),
    ],
)
def test_the_tokens_that_training_scored_are_scored(tiny, passage, scored, expected):
    encoder = load(tiny.tuned, tiny.base, scored=scored).recipe.encoder
    assert [text.strip() for text, is_scored in encoder.spell(*as_records(passage)) if is_scored] == expected.split()


def test_trls_saved_arguments_say_what_was_scored(tiny, tmp_path):
    folder = shutil.copytree(tiny.tuned, tmp_path / "tuned")
    saved = SimpleNamespace(per_device_train_batch_size=4, assistant_only_loss=False, max_length=9, packing=False)
    torch.save(saved, folder / "training_args.bin")
    own, overridden = (load(folder, tiny.base, **each).recipe.encoder for each in ({}, {"scored": "all"}))
    assert (own.scored, own.max_length, overridden.scored) == ("completions", 9, "all")


def test_repeats_are_what_greedy_generation_gives(tiny):
    model, records = load(tiny.tuned, tiny.base), tiny.members[:12] + tiny.others[:3]
    expected = []
    for ids in model.recipe.encoder.tokenizer(records)["input_ids"]:
        given = 2 + (len(ids) - 2) // 2
        rest = len(ids) - given
        written = tiny.network.generate(
            torch.tensor([ids[:given]]), do_sample=False, max_new_tokens=rest, eos_token_id=None
        )
        expected.append(np.cumprod(written[0, given:].numpy() == ids[given:]).mean())
    assert (max(expected), min(expected)) == (1, 0)
    np.testing.assert_allclose(repeated_share(read(model, *records)), expected)


def test_an_adapter_is_read_on_the_base_that_it_names(tiny, tmp_path):
    network = fine_tune(tiny.base, tmp_path / "lora", tiny.members[:8], steps=3, lora=True)
    model, text = load(tmp_path / "lora"), tiny.members[1]
    expected = plainly_read(network, model.recipe.encoder.tokenizer(text)["input_ids"])[0][1:]
    np.testing.assert_allclose(read(model, text).own_T, expected, atol=1e-4)
    with pytest.raises(InputError, match="Leave --base out"):
        load(tmp_path / "lora", tiny.tuned)
    file = tmp_path / "lora/adapter_model.safetensors"
    renamed = {
        name.replace(".h.", ".layers."): each.clone() for name, each in safetensors.torch.load_file(file).items()
    }
    safetensors.torch.save_file(renamed, file)
    with pytest.raises(InputError, match="does not fit"):
        read(load(tmp_path / "lora"), text)


@pytest.mark.parametrize(
    ("other", "message"),
    [({"seed": 1}, "are unrelated"), ({"words": WORDS[::-1]}, "don't line up"), ({"hidden_size": 8}, "hidden_size")],
)
def test_a_wrong_base_is_refused(tiny, tmp_path, other, message):
    with pytest.raises(InputError, match=message):
        load(tiny.tuned, save_base(tmp_path, **other))


def test_a_models_own_code_runs_only_if_the_user_says_so(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, ran = shutil.copytree(tiny.tuned, tmp_path / "custom"), tmp_path / "ran"
    code = f"import transformers\nopen({str(ran)!r}, 'w').close()\nclass Config(transformers.GPT2Config): pass\n"
    (folder / "own.py").write_text(code)
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="--trust-remote-code"):
        load(folder, tiny.base)
    assert not ran.exists()
    from_location(str(folder), Loading(base=str(tiny.base), trust_remote_code=True))
    assert ran.exists()


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_workers_read_what_one_process_does(tiny):
    model = load(tiny.tuned, tiny.base)
    spread, here = (
        read_on_workers(model.weights, model.recipe.encoder, as_records(*tiny.others)),
        read(model, *tiny.others),
    )
    np.testing.assert_array_equal(spread.lengths, here.lengths)
    np.testing.assert_allclose(spread.own_T, here.own_T, atol=1e-4)
