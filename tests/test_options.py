"""An option is declared once, and its flag, its keyword, its key and its row in the docs agree."""

import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import shadowgraph
from shadowgraph.audits.check import check_config
from shadowgraph.audits.options import CHECK
from shadowgraph.options import Chosen
from tests.support import ROOT

FILES = "--train", "train.csv", "--test", "test.csv", "--out", "out"


class StoppedError(Exception):
    pass


@pytest.fixture
def config_of(monkeypatch):
    """The config that a call would audit."""

    def stop(config, *_, **__):
        raise StoppedError(config)

    def run(call, *arguments, **keywords):
        with pytest.raises(StoppedError) as stopped:
            call(*arguments, **keywords)
        return stopped.value.args[0]

    monkeypatch.setattr("shadowgraph.audits.audit.audit", stop)
    return run


def test_the_page_of_options_is_current():
    script = runpy.run_path(str(ROOT / "docs/write_options.py"))
    assert script["PAGE"].read_text() == script["page"](), "Run python docs/write_options.py"
    assert "| None" not in script["page"](), "An option has no help"


def test_every_option_of_check_reaches_its_key_as_a_flag_and_as_a_keyword(cli, config_of):
    texts = ("id", "weight", "text", "base", "recipe", "person", "owner", "auditor", "purpose", "store", "name")
    given = {name: f"my {name}" for name in texts} | {"task": "classification", "gate_attack": "loss", "label": "y,z"}
    given |= {"epochs": 3, "views": 2, "seed": 7, "shadows": 6, "canaries": 30, "epsilon": 2.0, "max_auc": 0.7}
    given |= {"fpr": 0.02, "set_aside": 0.3, "max_tpr": 0.2, "max_group_tpr": 0.4, "max_rise": 0.05, "delta": 0.001}
    given |= {"release": "answers", "validation": "validation.csv"}
    given |= {"max_secrets": 2, "secret_samples": 10}
    given |= {f"{side}_labels": f"{side}.npy" for side in ("train", "test", "validation")}
    given |= {"max_attribute_gain": 0.03, "minutes": 2.5}
    switches = ("trust_pickle", "log_to_mlflow", "trust_remote_code", "summary_only", "quick")
    flags = [part for name, value in given.items() for part in (f"--{name.replace('_', '-')}", value)]
    flags += [f"--{name.replace('_', '-')}" for name in switches]
    flags += ["--no-what-if", "--group", "a,b", "--ignore", "c,d", "--classes", "no,yes", "--option", "cells=5"]
    given |= dict.fromkeys(switches, True) | {"what_if": False, "options": {"cells": 5}}
    given |= {"group": ["a,b"], "ignore": ["c", "d"], "classes": ["no", "yes"]}
    flags, given = [*flags, "--secret", r"\d{2,4}"], given | {"secret": [r"\d{2,4}"]}
    flags, given = [*flags, "--sensitive", "e,f", "--change", "depth=2"], given | {"sensitive": ["e,f"]}
    given |= {"changes": {"depth": 2}}
    assert given.keys() == CHECK.keys()

    config = config_of(cli, "check", "model.skops", *FILES, *flags)
    assert config == config_of(shadowgraph.check, Path("model.skops"), "train.csv", "test.csv", **given)
    sections = config, config.reference, config.target, config.shadows, config.score, config.gate
    for name, option in CHECK.items():
        (section,) = (each for each in sections if isinstance(each, option.settings))
        assert getattr(section, option.key) == given[name]


def test_an_option_that_is_not_given_is_left_to_the_model(cli, config_of):
    config = config_of(cli, "check", "model.skops", *FILES)
    assert config.reference.model_fields_set == {"dataset", "non_members"}
    assert (config.gate, config.score.what_if) == (None, True)


def test_a_label_may_be_repeated_and_one_alone_keeps_its_key(cli, config_of):
    def reading(label):
        return check_config("model.skops", "train.csv", "test.csv", Chosen(CHECK, {"label": label})).reference

    assert config_of(cli, "check", "model.skops", *FILES, "--label", "b", "--label", "a").reference.label == ["b", "a"]
    released = {"label": "a", "classes": None, "ignore": [], "sample": None}
    assert reading(["a"]).key_payload() == reading("a").key_payload() == released
    assert "each once" in cli("check", "model.skops", *FILES, "--label", "a", "--label", "a").err


@pytest.mark.parametrize(
    ("function", "arguments", "wrong", "meant"),
    [
        ("check", 3, "max_trp", "max_tpr"),
        ("sweep", 3, "shadow", "shadows"),
        ("score", 1, "groups", "group"),
        ("train_shadows", 3, "epoch", "epochs"),
        ("audit", 1, "setbaseline", "set_baseline"),
    ],
)
def test_a_misspelt_keyword_is_refused_even_as_none(function, arguments, wrong, meant):
    with pytest.raises(shadowgraph.InputError, match=f"{function} has no option '{wrong}'. Did you mean '{meant}'"):
        getattr(shadowgraph, function)(*["x"] * arguments, **{wrong: None})


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("check", "model.skops", *FILES, "--max-trp", 0.1), "--max-tpr"),
        (("check", "model.skops", *FILES, "--task", "regresion"), "Did you mean 'regression'"),
        (("check", "model.pt", *FILES, "--base", "other"), "`base` is for a Hugging Face model"),
        (("ingest", "noisy-digits", "--task", "regresion"), "Did you mean 'regression'"),
        (("fit", "--config", "fit.toml", "--out", "out"), "Did you mean 'regression'"),
        (("audit", "audit.toml", "--set", "score.frp=0.1"), "Did you mean 'fpr'"),
        (("train", "noisy-digits", "--recipe", "dense", "--out", "out", "--shadows", 0), "at least 1"),
    ],
)
def test_a_misspelt_or_useless_option_exits_2(cli, arguments, said):
    Path("audit.toml").write_text('[reference]\ndataset = "x"\n[target]\npredictions = "y"')
    Path("fit.toml").write_text('dataset = "noisy-digits"\nrecipe = "dense"\ntask = "regresion"')
    done = cli(*arguments)
    assert (done.code, said in done.err) == (2, True), done.err


def test_python_shows_each_keyword_with_its_default_and_help():
    parameters = inspect.signature(shadowgraph.check).parameters
    assert parameters.keys() >= CHECK.keys()
    assert [parameters[name].default for name in ("fpr", "task", "store", "what_if")] == [0.01, None, None, True]
    assert f"max_tpr: {CHECK['max_tpr'].help}" in shadowgraph.check.__doc__


def test_help_imports_no_slow_library():
    slow = {"torch", "scipy", "sklearn", "pandas", "ray", "matplotlib", "aiohttp", "boto3"}
    script = "import sys; from shadowgraph.cli import main\ntry: main(['fit', '--help'])\nfinally: print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "--test-share" in done.stdout
    assert not slow & set(done.stdout.splitlines()[-1].split())
