"""TRL's own trainer on a tiny model, to compare with."""

import datasets
import huggingface_hub
import pytest
import tokenizers
import torch
import transformers
import trl

from shadowgraph.data.features.expected import Expected
from shadowgraph.data.labels.kinds import NoLabel
from shadowgraph.data.references.pipeline import read_records
from shadowgraph.data.references.source_records import Reading
from shadowgraph.data.settings import ReferenceSettings

MARKERS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]


def save_byte_base(folder, template=None, **changes):
    """It knows every byte, so any change to a text changes its tokens."""
    torch.manual_seed(0)
    tokens = [*MARKERS, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    rules = tokenizers.Tokenizer(tokenizers.models.BPE({token: place for place, token in enumerate(tokens)}, []))
    rules.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    rules.decoder = tokenizers.decoders.ByteLevel()
    rules.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    rules.add_special_tokens(MARKERS)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=rules, bos_token="<s>", eos_token="</s>")
    tokenizer.chat_template = template
    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokens), bos_token_id=0, eos_token_id=1, **size | changes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def sft_trainer(base, folder, rows, peft_config=None, optimizer=None, callbacks=None, kind="SFT", **arguments):
    """`optimizer` makes one from the model's weights."""
    rows = datasets.Dataset.from_list(rows, on_mixed_types="use_json") if isinstance(rows, list) else rows
    quiet = {"report_to": "none", "disable_tqdm": True, "save_strategy": "no"}
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)  # Or TRL would call the hub.
        return getattr(trl, f"{kind}Trainer")(
            model,
            args=getattr(trl, f"{kind}Config")(str(folder), use_cpu=True, bf16=False, **quiet | arguments),
            train_dataset=rows,
            callbacks=callbacks,
            processing_class=transformers.AutoTokenizer.from_pretrained(base),
            peft_config=peft_config,
            optimizers=(optimizer and optimizer(model.parameters()), None),
        )


def as_read(rows):
    """As an audit holds them."""
    reading = Reading(ReferenceSettings(dataset="given", task="language"), NoLabel(), Expected(), False)
    return read_records(rows, None, reading).examples.inputs
