import json
import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from threadpoolctl import threadpool_limits

from shadowgraph import InputError
from shadowgraph.audits.check import check_config
from shadowgraph.audits.options import CHECK
from shadowgraph.audits.preparation import InMemory, ShadowChoice, read_reference
from shadowgraph.audits.run_files import PREDICTIONS
from shadowgraph.models.jobs import Job
from shadowgraph.options import Chosen
from shadowgraph.storage.locations import open_store
from tests.support import read_columns, read_summary
from tests.tiny_transformers import WORDS, fine_tune, save_bert, save_vit

NAMES = ["c", "a", "b"]  # Not in sorted order.
ID2LABEL = dict(enumerate(NAMES))
FILES = "--train", "train.csv", "--test", "test.csv", "--label", "topic", "--out", "out", "--no-what-if"


def messages():
    """The first word gives the topic, but for a third of the records, which a model can only memorise."""
    rng = np.random.default_rng(0)
    first = rng.integers(0, 3, 240)
    texts = [" ".join([NAMES[each], *rng.choice(WORDS[4:], rng.integers(3, 15))]) for each in first]
    labels = np.where(rng.random(240) < 0.5, rng.integers(0, 3, 240), first)
    return pd.DataFrame({"text": texts, "topic": np.array(NAMES)[labels], "number": labels})


ROWS = messages()
TEXTS, LABELS = ROWS.text[:120].tolist(), ROWS.number[:120].tolist()


def save_arguments(folder, **changes):
    values = {"per_device_train_batch_size": 120, "num_train_epochs": 40.0, "learning_rate": 0.02, "max_steps": -1}
    schedule = {"lr_scheduler_type": transformers.SchedulerType.CONSTANT}
    torch.save(Namespace(**values | schedule | changes), Path(folder) / "training_args.bin")


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On networks this small, more threads only wait for each other."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def made_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    ROWS[:120].to_csv(folder / "train.csv", index=False)
    ROWS[120:].to_csv(folder / "test.csv", index=False)
    made = fine_tune(save_bert(folder / "base"), folder / "tuned", TEXTS, LABELS, 40, id2label=ID2LABEL)
    save_arguments(folder / "tuned")
    return folder, made


@pytest.fixture(autouse=True)
def tuned(made_once, tmp_path, monkeypatch):
    """The user's model and tokeniser, with their files in the working directory."""
    shutil.copytree(made_once[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return made_once[1]


def shadows_of(model="./tuned", train="train.csv", test="test.csv", **options):
    """What `check` would train, found without starting Ray."""
    config = check_config(model, train, test, Chosen(CHECK, {"label": "topic", "base": "base"} | options))
    store, target = open_store("store"), config.target.trained_model()
    reference = read_reference(store, config.reference, target, InMemory())
    return ShadowChoice(store, reference, config.shadows, config.reference).in_advance(target, InMemory())


def train_one(spec):
    examples, _ = spec.records()
    members = spec.training.reference.membership().member
    (trained,) = spec.training.trainer(examples).train([Job("one", members, 0)])
    return trained.outputs_NC[members], examples.labels[members]


def answers(column="logits"):
    found = read_columns(f"out/{PREDICTIONS}")
    return dict(zip(found["id"], found[column], strict=True))


def one_by_one(model, tokeniser, max_length):
    with torch.no_grad():
        encoded = (tokeniser(text, truncation=True, max_length=max_length, return_tensors="pt") for text in TEXTS)
        return np.array([model(**each).logits[0].numpy() for each in encoded])


def write_config(shadows):
    reference = '[reference]\ndataset = "train.csv"\nnon_members = "test.csv"\nlabel = "topic"\n'
    target = '[target]\nmodel = "./tuned"\nbase = "base"\n[score]\nwhat_if = false\n'
    Path("audit.toml").write_text(f'{reference}{target}[shadows]\nrecipe = "auto"\n{shadows}')


def test_a_config_fine_tunes_shadows_and_check_reuses_them(cli, local_ray):
    write_config("count = 4\nworkers = 1\noptions = { max_length = 12 }")
    done = cli("audit", "audit.toml")
    assert done.code == 0, done.err
    assert "40 epochs, learning_rate=0.02, batch_size=120, weight_decay=0, warmup=0, schedule=constant" in done.err
    assert cli("check", "./tuned", "--base", "base", *FILES, "--shadows", 4, "--option", "max_length=12").code == 0
    summary = read_summary("out")
    assert (summary["shadows"], summary["shadows_trained"], summary["resemblance"]["resembles"]) == (4, 0, True)
    assert summary["headline"]["auc"]["value"] > 0.65
    assert "With no trainer_state.json, it is unknown whether" in Path("out/report.html").read_text()


@pytest.mark.parametrize(("options", "max_length"), [(("--option", f"max_length={n}"), n) for n in (12, 5)])
def test_each_output_is_the_models_own_for_that_text_alone(cli, tuned, options, max_length):
    assert cli("check", "tuned", *FILES, "--shadows", 0, *options).code == 0
    found = answers()
    np.testing.assert_allclose([found[f"train/{row}"] for row in range(120)], one_by_one(*tuned, max_length), atol=1e-4)
    assert read_summary("out")["quality"]["members"] > 0.5


@pytest.mark.parametrize(("trained_at", "reading"), [(4, "texts cut at 4 tokens"), (32, "whole texts")])
def test_a_saved_truncation_counts_only_if_it_shows_the_worse_leak(cli, trained_at, reading):
    """Both tokenisers say 4, and one of them from a use that was not the training."""
    made = fine_tune("base", "other", TEXTS, LABELS, 40, max_length=trained_at, id2label=ID2LABEL)
    cut = {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}
    edit("other/tokenizer.json", truncation=cut)
    assert cli("check", "other", *FILES, "--shadows", 0, "--fpr", 0.2).code == 0
    found = answers()
    np.testing.assert_allclose([found[f"train/{row}"] for row in range(120)], one_by_one(*made, trained_at), atol=1e-4)
    assert f"These figures are with {reading}" in Path("out/report.html").read_text()


def test_numbered_classes_are_positions_and_a_missing_tokeniser_comes_from_the_base(cli):
    edit("tuned/config.json", id2label={place: f"LABEL_{place}" for place in range(3)}, label2id=None)
    for file in Path("tuned").glob("tokenizer*"):
        file.unlink()
    files = ["number" if each == "topic" else each for each in FILES]
    arguments = "check", "tuned", *files, "--text", "text", "--shadows", 0
    assert "has no tokeniser" in cli(*arguments).err
    assert cli(*arguments, "--base", "base", "--option", "max_length=12").code == 0
    assert read_summary("out")["quality"]["members"] > 0.8


def test_one_output_is_a_regression():
    fine_tune("base", "scorer", TEXTS, list(map(float, LABELS)), num_labels=1)
    spec = shadows_of("scorer", label="number", epochs=30, options={"learning_rate": 0.02, "batch_size": 120})
    outputs, labels = train_one(spec)
    assert (spec.training.reference.task, outputs.shape) == ("regression", (120, 1))
    assert np.corrcoef(outputs[:, 0], labels)[0, 1] > 0.6


def test_an_image_classifier_uses_its_own_processor(cli):
    rng, pictures = np.random.default_rng(0), []
    for number in range(48):
        pixels = rng.integers(0, 60, (9 + number % 4, 12, 3), dtype=np.uint8) + np.uint8(90 * (number % 3))
        pictures.append(Image.fromarray(pixels).convert("L" if number % 2 else "RGB"))
        folder = Path("seen" if number < 24 else "unseen", NAMES[number % 3])
        folder.mkdir(parents=True, exist_ok=True)
        pictures[-1].save(folder / f"{number}.png")
    model, processor = fine_tune(save_vit("vit"), "sorter", pictures[:24], [0, 1, 2] * 8, 3, id2label=ID2LABEL)
    done = cli("check", "sorter", "--train", "seen", "--test", "unseen", "--out", "out", "--shadows", 0, "--no-what-if")
    assert done.code == 0, done.err
    expected = model(**processor(pictures[1].convert("RGB"), return_tensors="pt")).logits[0].detach()
    np.testing.assert_allclose(answers()["train/a/1.png"], expected, atol=1e-4)
    options = {"label": None, "base": "vit", "epochs": 12, "options": {"learning_rate": 0.02}}
    outputs, labels = train_one(shadows_of("sorter", "seen", "unseen", **options))
    assert (outputs.argmax(axis=1) == labels).mean() > 0.9


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_saved_settings_are_read_without_running_them_and_options_override_them():
    save_arguments("tuned", hook=Trap(), per_device_train_batch_size=4, gradient_accumulation_steps=3, warmup_ratio=0.1)
    Path("tuned/trainer_state.json").write_text(json.dumps({"global_step": 100, "max_steps": 400}))
    saved = {"batch_size": 12, "warmup": 0.1, "epochs": 40, "share_trained": 0.25, "learning_rate": 0.02}
    assert saved.items() <= shadows_of().key(0).payload.items()
    changed = shadows_of(epochs=2, options={"learning_rate": "1e-3"}).key(0).payload
    assert (saved | {"epochs": 2, "share_trained": 1, "learning_rate": 0.001}).items() <= changed.items()
    assert not Path("sprung").exists()


def test_without_saved_settings_it_says_that_it_takes_the_defaults(cli):
    Path("tuned/training_args.bin").write_bytes(b"damaged")
    write_config("epochs = 2")
    done = cli("plan", "audit.toml")
    assert "doesn't give its learning_rate, batch_size, so the shadows take Trainer's defaults" in done.err
    assert "from a short trial" in done.out


def test_the_key_follows_the_base_and_the_tokeniser_but_not_their_place_or_the_targets_weights():
    first = shadows_of().key(0)
    shutil.copytree("base", "moved")
    fine_tune("base", "retrained", TEXTS, LABELS, 2, id2label=ID2LABEL)
    save_arguments("retrained")
    assert shadows_of("retrained", base="moved").key(0) == first
    assert shadows_of(base=str(save_bert("other", seed=1))).key(0) != first
    edit("tuned/tokenizer_config.json", do_lower_case=False)
    assert shadows_of().key(0) != first


def test_a_base_that_may_have_seen_the_members_is_refused(tuned):
    transformers.AutoModelForSequenceClassification.from_pretrained("tuned").half().save_pretrained("halved")
    tuned[0].bert.save_pretrained("headless")
    fine_tune("base", "checkpoint", TEXTS, LABELS, 2, id2label=ID2LABEL)
    save_arguments("checkpoint")
    for base in ("tuned", "halved", "headless", "checkpoint"):
        with pytest.raises(InputError, match=r"members.* Give the model from before the fine-tuning"):
            shadows_of(base=base)


def test_weights_that_the_target_left_alone_stay_frozen():
    fine_tune("base", "partly", TEXTS, LABELS, only=("classifier", "bert.pooler"), id2label=ID2LABEL)
    fine_tune("base", "probe", TEXTS, LABELS, only="classifier", id2label=ID2LABEL)
    options = {"learning_rate": 0.02, "batch_size": 120}
    for model, more in (("partly", {}), ("probe", {"head_only": True})):
        outputs, labels = train_one(shadows_of(model, epochs=40, options=options | more))
        assert (outputs.argmax(axis=1) == labels).mean() < 0.8  # The whole network would learn nearly all.


def test_the_base_that_the_folder_names_is_used_only_if_it_has_no_head():
    with pytest.raises(InputError, match="doesn't say what it was fine-tuned from"):
        shadows_of(base=None)
    fine_tune("base", "earlier", TEXTS, LABELS, id2label=ID2LABEL)
    edit("tuned/config.json", _name_or_path="earlier")
    with pytest.raises(InputError, match=r"(?s)checkpoint of the target.*--base"):
        shadows_of(base=None)
    Path("tuned/README.md").write_text("---\nbase_model: base\n---\n# A model\n")
    assert shadows_of(base=None).key(0) == shadows_of().key(0)


def test_a_trainer_fetches_a_base_from_s3_and_says_so_if_it_lacks_a_local_one(bucket):
    for file in [*Path("base").iterdir(), *Path("tuned").iterdir()]:
        open_store(bucket).put(file.as_posix(), file.read_bytes())
    local, remote = shadows_of(epochs=1), shadows_of(f"{bucket}/tuned", base=f"{bucket}/base/", epochs=1)
    assert local.key(0) == remote.key(0)
    for spec in (local, remote):
        shutil.rmtree(spec.training.source.recipe.base.path)
    assert np.isfinite(train_one(remote)[0]).all()
    with pytest.raises(InputError, match="on every node"):
        train_one(local)


def pickled_weights():
    Path("tuned/model.safetensors").unlink()
    torch.save({"weight": Trap()}, "tuned/pytorch_model.bin")


@pytest.mark.parametrize(
    ("arguments", "change", "message"),
    [
        (["./tunde"], None, "./tunde does not exist"),
        (["tuned/last"], None, "tuned/last does not exist"),
        (["tuned", "--base", "./bass"], None, "./bass does not exist"),
        (["empty"], lambda: Path("empty").mkdir(), "is not a Hugging Face model"),
        (["base"], None, "is a BertModel, and not a classifier"),
        (["tuned", "--base", "deeper"], lambda: save_bert("deeper", num_hidden_layers=2), "num_hidden_layers"),
        (["tuned", "--base", "base", "--option", "learningrate=1"], None, "Did you mean 'learning_rate'"),
        (["tuned", "--base", "base", "--option", "batch_size=0"], None, "batch_size can't be 0"),
        (["tuned", "--option", "max_length=99"], None, "from 3 to 32"),
        (["tuned"], lambda: edit("tuned/config.json", auto_map={"AutoConfig": "own.Config"}), "code of its own"),
        (["tuned"], lambda: edit("tuned/config.json", attn_implementation="./own/kernel"), "code of its own"),
        (["tuned"], lambda: edit("tuned/config.json", problem_type="multi_label_classification"), "several labels"),
        (["tuned"], lambda: shutil.copy("base/model.safetensors", "tuned"), "lacks weights"),
        (["tuned"], pickled_weights, "could run code"),
    ],
)
def test_bad_input_gets_advice(cli, arguments, change, message):
    if change:
        change()
    done = cli("check", *arguments, *FILES)
    assert (done.code, message in done.err, Path("sprung").exists()) == (2, True, False), done.err


def test_without_transformers_it_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "pip install 'shadowgraph[hf]'" in cli("check", "tuned", *FILES).err
