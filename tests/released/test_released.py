"""What commit 77d88fa stored still opens, and is still reused."""

import json
import subprocess
import sys
import urllib.request
from pathlib import Path

from shadowgraph.provenance.source import find_recipe
from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from tests.support import kill_with_children, read_summary

TRAIN = "train", "images", "--recipe", "two-layer", "--epochs", 20, "--shadows", 2


def test_every_artifact_is_whole(released):
    for folder, count in {"store": 9, "shadows/.store": 3, "fitted/.store": 2}.items():
        store = open_store(folder)
        found = [artifacts.find(store, each) for each in artifacts.committed_below(store, "")]
        assert len(found) == count
        assert all(found)


def test_every_built_in_recipe_keeps_its_fingerprint(released):
    stored = json.loads(Path("fingerprints.json").read_text())
    assert len(stored) == 6
    assert {name: find_recipe(name).fingerprint() for name in stored} == stored


def test_an_audit_reuses_the_shadows_and_joins_the_history(cli, released):
    before = sorted(path.name for path in Path("store/runs").iterdir())
    assert "Shadows: reuse 4, train 0." in cli("plan", "audit.toml").out
    done = cli("audit", "audit.toml", "--out", "out")
    assert done.code == 0, done.err
    assert "4 reused, 0 to train" in done.err
    history = cli("history", "store", "--name", "weekly", "--json").out
    assert len(before) == 2
    assert all(run in history for run in [*before, read_summary("out")["run_id"]])


def test_train_reuses_a_built_in_recipes_shadows_and_score_reads_them(cli, released):
    tables = {path: path.read_bytes() for path in Path("shadows").glob("*.parquet")}
    done = cli(*TRAIN, "--out", "shadows")
    assert "2 reused, 0 to train" in done.err
    assert "learned nothing" not in done.err
    assert "2 reused, 0 to train" in cli(*TRAIN, "--out", "elsewhere", "--store", "store").err
    assert {path: path.read_bytes() for path in Path("shadows").glob("*.parquet")} == tables
    assert cli("score", "target.parquet", "--shadows", "shadows", "--out", "out").code == 0
    assert "score_lira_offline" in str(Path("out/scores.parquet").read_bytes())


def test_the_fitted_model_is_inverted_and_not_fitted_again(cli, released):
    done = cli("invert", "fitted", "--out", "inverted", "--steps", 2)
    assert done.code == 0, done.err
    assert Path("inverted/2.png").exists()
    assert cli("fit", "images", "--recipe", "two-layer", "--out", "again", "--store", "fitted/.store").code == 0
    assert len(list(Path("fitted/.store/models").iterdir())) == 1


def test_the_fitted_model_is_served(released):
    command = [sys.executable, "-m", "shadowgraph", "serve", "--model", "fitted", "--port", "0", "--store", "store"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        line = server.stdout.readline()
        assert line.startswith("Serving 240 records")
        with urllib.request.urlopen(line.split()[-1]) as reply:
            assert len(json.load(reply)["prediction"]) == 3
    finally:
        kill_with_children(server)


def would_reuse(cli, recipe):
    return "train 0." in cli("plan", "audit.toml", "--set", f"shadows.recipe={recipe}", "--set", "shadows.count=2").out


def test_the_first_releases_shadows_are_trained_again_if_their_recipe_reads_a_file(cli, released):
    """Nothing says what was in the file then."""
    assert not would_reuse(cli, "tuned.py:forest")
    assert would_reuse(cli, "forest.py:forest")


def test_once_reused_an_estimators_shadows_follow_its_library(cli, released, monkeypatch):
    done = cli("train", "images", "--recipe", "forest.py:forest", "--shadows", 4, "--out", "out", "--store", "store")
    assert "4 reused, 0 to train" in done.err
    monkeypatch.setattr("sklearn.__version__", "99.0")
    assert "differ in the version of sklearn" in cli("plan", "audit.toml").out
