"""What commit 1adedc3 stored still opens, and is still reused. The first release had no `check` or `sweep`."""

import re
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from shadowgraph.audits.history import baseline_id, read_runs
from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from shadowgraph.verdict.sweep import Sweep
from tests.support import read_summary

FILES = "model.joblib", "--trust-pickle", "--train", "train.csv", "--test", "test.csv", "--store", "store"
SAME = *FILES, "--label", "outcome", "--group", "ward", "--shadows", 4


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return len(whole) == len(part) and all(map(holds, whole, part)) if isinstance(part, list) else whole == part


def test_every_artifact_and_every_field_of_the_run_is_whole(second_release):
    store = open_store("store")
    found = [artifacts.find(store, each) for each in artifacts.committed_below(store, "")]
    assert (len(found), all(found)) == (14, True)
    (run,) = read_runs(store)
    opened, stored = run.to_dict(), read_summary("checked")
    assert [key for key in stored if key not in opened or not holds(opened[key], stored[key])] == []
    assert baseline_id(store, "weekly") == stored["run_id"]


# A stored shadow has no trees, so an audit of the file trains those that it attacks again.
@pytest.mark.parametrize(
    ("release", "shadows"), [("answers", "4 reused, 0 to train"), ("file", "0 reused, 4 to train")]
)
def test_a_check_reuses_the_shadows_and_is_compared_with_the_baseline(cli, second_release, local_ray, release, shadows):
    before = read_summary("checked")
    done = cli("check", *SAME, "--no-what-if", "--name", "weekly", "--release", release, "--out", "checked")
    assert (done.code, shadows in done.err) == (0, True), done.err
    now = read_summary("checked")
    assert (now["change"]["since_baseline"], now["change"]["outcome"]) == (True, "within_noise")
    assert now["change"]["answers_changed"] == 0
    assert all(each["run_id"] in cli("history", "store", "--json").out for each in (before, now))


def test_a_sweep_reuses_every_model_and_replaces_its_own_folder(cli, second_release, local_ray):
    def tried():
        found = TypeAdapter(Sweep).validate_json(Path("swept/sweep.json").read_text())
        return [(each.settings, each.test_score) for each in found.candidates]

    before = tried()
    as_it_was = "--try", "min_samples_leaf=40", "--max-tpr", 0.3, "--release", "answers"
    done = cli("sweep", *SAME, *as_it_was, "--out", "swept")
    assert (done.code, "Models: 1 reused, 0 to train" in done.err) == (0, True), done.err
    assert set(re.findall(r"(\d+) to train", done.err)) == {"0"}
    assert tried() == before


def test_shadows_whose_recipe_reads_a_file_are_reused_until_it_changes(cli, second_release):
    Path("audit.toml").write_text(
        'store = "store"\n'
        'reference = {dataset = "train.csv", label = "outcome", ignore = "ward"}\n'
        'target = {predictions = "shadows/shadow-000.parquet"}\n'
        'shadows = {recipe = "tuned.py:forest", count = 2}'
    )
    assert "Shadows: reuse 2, train 0." in cli("plan", "audit.toml").out
    Path("params.json").write_text('{"trees": 6}')
    assert "differ in the file params.json" in cli("plan", "audit.toml").out
