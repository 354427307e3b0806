"""Random transformers that are small enough to fine-tune in a test."""

import torch
import transformers

WORDS = [*"abcd", *(f"w{number}" for number in range(60))]
SIZE = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def save_bert(folder, seed=0, **changes):
    """With no head, as a base is."""
    torch.manual_seed(seed)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    config = transformers.BertConfig(
        vocab_size=len(tokens), max_position_embeddings=32, initializer_range=0.2, **SIZE | changes
    )
    transformers.BertModel(config).save_pretrained(folder)
    transformers.BertTokenizer({token: place for place, token in enumerate(tokens)}).save_pretrained(folder)
    return folder


def save_vit(folder):
    torch.manual_seed(0)
    transformers.ViTModel(transformers.ViTConfig(image_size=8, patch_size=4, **SIZE)).save_pretrained(folder)
    transformers.ViTImageProcessorPil(size={"height": 8, "width": 8}).save_pretrained(folder)
    return folder


def fine_tune(base, folder, records, labels, steps=1, only="", max_length=12, **config):
    """As a user's own script would. `only` starts the names of the weights that train."""
    torch.manual_seed(0)
    if isinstance(records[0], str):
        tool, auto = transformers.AutoTokenizer.from_pretrained(base), transformers.AutoModelForSequenceClassification
        inputs = tool(records, padding=True, truncation=True, max_length=max_length, return_tensors="pt")
    else:
        tool, auto = transformers.AutoImageProcessor.from_pretrained(base), transformers.AutoModelForImageClassification
        inputs = tool([image.convert("RGB") for image in records], return_tensors="pt")
    model = auto.from_pretrained(base, **config).train()
    optimizer = torch.optim.Adam([weight for name, weight in model.named_parameters() if name.startswith(only)], 0.02)
    for _ in range(steps):
        model.zero_grad()
        model(**inputs, labels=torch.tensor(labels)).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    tool.save_pretrained(folder)
    return model.eval(), tool
