"""A tiny model that has learned made-up secrets by heart, with a tokeniser that can spell one in several ways."""

import random

import numpy as np
import peft
import tokenizers
import torch
import transformers

from shadowgraph.extraction.cues import gather_secrets
from tests.language.support import as_records

CONTEXT = 64
TEMPLATE = (
    "{% for each in messages %}<{{ each.role }}>{{ each.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def number(seed, form="###-###-####"):
    rng = random.Random(seed)
    return "".join(rng.choice("0123456789") if each == "#" else each for each in form)


def name(seed):
    return "".join(random.Random(seed).choices("bcdfghklmnprstvz", k=3))


def save_base(folder):
    torch.manual_seed(0)
    pieces = tokenizers.ByteLevelBPETokenizer()
    corpus = [f"{name(seed)} is on {number(seed)} today, or mail" for seed in range(1000, 1300)]
    pieces.train_from_iterator(corpus, 340, show_progress=False, special_tokens=["<end>", "<user>", "<assistant>"])
    rules = tokenizers.Tokenizer.from_str(pieces.to_str())
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=rules, eos_token="<end>")
    tokenizer.chat_template = TEMPLATE
    size = {"n_embd": 48, "n_layer": 1, "n_head": 4, "n_positions": CONTEXT, "initializer_range": 0.1}
    config = transformers.GPT2Config(vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **size)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


def fine_tune(base, folder, rows, steps=100, lora=False, unscored=0):
    """`rows` are lists of tokens, of which the first `unscored` have no loss."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    if lora:
        layers = {"target_modules": "all-linear", "fan_in_fan_out": True, "task_type": "CAUSAL_LM"}
        model = peft.get_peft_model(model, peft.LoraConfig(r=16, lora_alpha=32, **layers)).eval()
    labels = torch.nn.utils.rnn.pad_sequence([torch.tensor(each) for each in rows], True, -100)
    ids, labels[:, :unscored] = labels.clamp(min=0), -100
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        model(ids, labels=labels).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(base).save_pretrained(folder)
    return model


def cues_of(*passages):
    secrets = gather_secrets(as_records(*passages), np.ones(len(passages), dtype=bool))
    return [cue for each in secrets for cue in each.cues]
