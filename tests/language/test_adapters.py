"""An adapter is read as PEFT runs it."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Passages
from shadowgraph.models.language.reading import read_with
from shadowgraph.models.language.tuning import LanguageTuningKind
from shadowgraph.models.settings import TrainingSettings
from tests.language.support import WORDS, as_records, load, save_base, texts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

TIED = {"architecture": "Llama", "tie_word_embeddings": True, "intermediate_size": 64, "hidden_size": 64}
RECORDS = texts(16, 0)
EXAMPLES = Examples(WORDS[:16], Passages.of(as_records(*RECORDS)), np.zeros(16), [])
FOUR_BITS = {"load_in_4bit": True, "bnb_4bit_compute_dtype": torch.float32}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Like many, it has spare rows beyond its tokeniser's."""
    folder = save_base(tmp_path_factory.mktemp("tied"), **TIED)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    network.resize_token_embeddings(80, mean_resizing=False)
    network.save_pretrained(folder)
    return folder


def adapt(network, base, folder, steps=3, **config):
    torch.manual_seed(0)
    # Never in evaluation, where bitsandbytes turns to a kernel that rounds to bf16 on some CPUs.
    model = peft.get_peft_model(network, peft.LoraConfig(task_type="CAUSAL_LM", **config)).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    inputs, optimizer = (
        tokenizer(RECORDS, padding=True, return_tensors="pt"),
        torch.optim.Adam(model.parameters(), 0.02),
    )
    for _ in range(steps):
        optimizer.zero_grad()
        model(inputs["input_ids"], labels=inputs["input_ids"]).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    found = model(inputs["input_ids"]).logits[:, :-1].log_softmax(dim=2).gather(2, inputs["input_ids"][:, 1:, None])
    return found[:, 1:, 0][inputs["attention_mask"][:, 2:] == 1].detach().numpy()


def quantised(base, **how):
    pytest.importorskip("bitsandbytes")
    config = transformers.BitsAndBytesConfig(**how)
    return transformers.AutoModelForCausalLM.from_pretrained(base, quantization_config=config, device_map="cpu")


@pytest.mark.parametrize(
    ("vocabulary", "config"),
    [
        (80, {"target_modules": ["embed_tokens", "q_proj"]}),
        (80, {"target_modules": ["lm_head"]}),
        (80, {"target_modules": ["v_proj"], "modules_to_save": ["lm_head"]}),
        (80, {"target_modules": ["v_proj"], "trainable_token_indices": [6, 7]}),
        (80, {"target_modules": ["v_proj"], "lora_bias": True}),
        (66, {"target_modules": ["v_proj"]}),
        (96, {"target_modules": ["v_proj", "embed_tokens"]}),
    ],
)
def test_an_adapter_gives_its_own_outputs(base, tmp_path, vocabulary, config):
    network = transformers.AutoModelForCausalLM.from_pretrained(base)
    network.resize_token_embeddings(vocabulary, mean_resizing=False)
    expected, model = adapt(network, base, tmp_path, **config), load(tmp_path)
    np.testing.assert_allclose(model.predict(EXAMPLES).detail.own_T, expected, atol=1e-4)
    key = LanguageTuningKind(model.recipe, TrainingSettings(recipe="auto")).key_fields()
    assert ("unmerged" in key) == (config["target_modules"] != ["v_proj"])


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
def test_qlora_is_noticed_and_read_on_the_base_that_it_trained_on(base, tmp_path, kind):
    network = quantised(base, bnb_4bit_quant_type=kind, **FOUR_BITS)
    expected = adapt(network, base, tmp_path, 20, target_modules="all-linear")
    readings = load(tmp_path).readings(EXAMPLES, read_with)
    assert [each.options for each in readings] == [{"quantised": "none"}, {"quantised": kind}]
    plain, rounded = (load(tmp_path, **each.options) for each in readings)
    np.testing.assert_allclose(rounded.predict(EXAMPLES).detail.own_T, expected, atol=1e-3)
    assert np.abs(plain.predict(EXAMPLES).detail.own_T - expected).max() > 0.1
    assert plain.recipe.identity() == load(tmp_path).recipe.identity() != rounded.recipe.identity()


def test_an_adapter_of_a_whole_base_has_one_reading(base, tmp_path):
    adapt(transformers.AutoModelForCausalLM.from_pretrained(base), base, tmp_path, 20, target_modules="all-linear")
    assert [each.options for each in load(tmp_path).readings(EXAMPLES, read_with)] == [{}]


@pytest.mark.parametrize("architecture", [TIED, {"hidden_size": 64}])
def test_eight_bits_and_gpt2s_layers_are_rounded_as_bitsandbytes_rounds_them(tmp_path, architecture):
    base = save_base(tmp_path, **architecture)
    for kind, how in (("int8", {"load_in_8bit": True}), ("fp4", FOUR_BITS)):
        theirs, ours = quantised(base, **how).dequantize(), load(base, base, quantised=kind).recipe.base.load()
        for (name, expected), found in zip(theirs.named_parameters(), ours.parameters(), strict=True):
            found = found.T if "transformer.h" in name and found.ndim == 2 else found
            assert ((found - expected).abs() < 5e-4).float().mean() > 0.98, (kind, name)


def test_a_base_that_was_saved_quantised_is_read_if_bitsandbytes_made_it(base, tmp_path):
    small = shutil.copytree(base, tmp_path / "small")
    quantised(base, bnb_4bit_quant_type="nf4", **FOUR_BITS).save_pretrained(small)
    network = transformers.AutoModelForCausalLM.from_pretrained(small, device_map="cpu")
    expected = adapt(network, base, tmp_path / "lora", target_modules="all-linear")
    np.testing.assert_allclose(load(tmp_path / "lora").predict(EXAMPLES).detail.own_T, expected, atol=1e-3)
    config = json.loads((small / "config.json").read_text()) | {"quantization_config": {"quant_method": "gptq"}}
    (small / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="quantised with gptq"):
        load(tmp_path / "lora")
