"""Reruns, `history`, `plan` and `prune`. The targets are files, so that no cluster is needed."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shadowgraph
from shadowgraph.audits.config import load_config
from shadowgraph.audits.history import read_runs
from shadowgraph.data.outputs import predictions
from shadowgraph.data.references.ingest import ingest
from shadowgraph.records import Answer
from shadowgraph.remote.snapshots import Chunk, Snapshot, timestamped_id
from shadowgraph.shadows.replicas import WithReplicas
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.shadows.worker import TABLE
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.locations import open_store
from shadowgraph.verdict.change import compare
from shadowgraph.verdict.summary import RunSummary
from tests.support import World, read_summary, write_predictions

CONFIG = """
name = "<b>weekly</b>"
store = "store"
reference = {dataset = "records.parquet"}
target = {predictions = "target.parquet"}
score = {what_if = false}
"""
SHADOWS = 'shadows = {recipe = "two-layer", count = 4}'


@pytest.fixture
def world(cli, tmp_path):
    world = World(records=2000, leak=1.0)
    table = {"id": world.ids, "label": world.labels, "x": world.rng.normal(size=2000)}
    pq.write_table(pa.table(table), "records.parquet")
    Path("audit.toml").write_text(CONFIG)
    return world


def audit(cli, world, leak, *settings, truth=True, rows=slice(None), sets_baseline=False):
    world._leak, members = leak, world.half()
    rows = np.arange(len(members))[rows]
    write_predictions(Path("target.parquet"), world.model(members).take(rows), members[rows] if truth else None)
    if RISE[1] in settings:  # No gate passes without shadows that are like this target.
        seed, config = round(10 * leak), Path("audit.toml").read_text()
        store_shadows(world, settings=[f"shadows.seed={seed}"], replica_of=members)
        Path("audit.toml").write_text(config)
        settings += ("shadows.recipe=two-layer", "shadows.count=4", f"shadows.seed={seed}")
    return cli(
        "audit",
        "audit.toml",
        "--out",
        "out",
        *["--set-baseline"] * sets_baseline,
        *(part for each in settings for part in ("--set", each)),
    )


def store_shadows(world, count=4, settings=(), replica_of=None):
    """Made-up outputs, under the keys that the config's own shadows would have."""
    Path("audit.toml").write_text(CONFIG + SHADOWS)
    config, store = load_config("audit.toml", settings), open_store("store")
    plan = specify_shadows(store, ingest(store, config.reference), config.shadows, config.reference)
    models = dict(enumerate(world.shadows(count)))
    if replica_of is not None:
        plan, models[-1] = WithReplicas(**vars(plan), members=replica_of), (world.model(replica_of), replica_of)
    for number, (model, members) in models.items():
        key, data = plan.key(number), parquet.to_bytes(predictions.to_table(model, members))
        artifacts.commit(store, key.folder, {TABLE: data}, key.payload, {"seconds": 300, "device": "a test"})


RISE = "gate.max_rise=0", "gate.attack=loss"


def test_the_gate_fails_on_a_real_rise_and_on_nothing_else(cli, world):
    def run(leak, limit=0, **how):
        done = audit(cli, world, leak, *RISE, f"gate.max_rise={limit}", **how)
        return done.code, (read_summary("out")["change"] or {}).get("outcome")

    assert run(1, sets_baseline=True) == (0, None)
    assert run(1) == (0, "within_noise")
    assert read_summary("out")["change"]["answers_changed"] > 0.9
    assert run(1, rows=slice(100)) == (1, "incomparable")
    assert run(2.5) == (3, "rose")
    assert run(2.5, limit=0.5) == (0, "rose")
    page = Path("out/report.html").read_text()
    assert "The leak has grown" in page
    assert 'alt="The leak in each run' in page
    assert "<b>weekly" not in page
    assert run(2.5, sets_baseline=True) == (0, "rose")
    same = "--set", "shadows.recipe=two-layer", "--set", "shadows.count=4", "--set", "shadows.seed=25"
    assert cli("audit", "audit.toml", "--out", "out", *same).code == 0
    assert read_summary("out")["change"]["answers_changed"] == 0
    assert run(1) == (0, "fell")

    rows = json.loads(cli("history", "store", "--json").out)
    assert [row["change"]["outcome"] for row in rows[3:]] == ["rose", *["within_noise"] * 3, "fell"]
    lines = cli("history", "store").out.splitlines()
    assert (lines[0], lines[-1]) == ("<b>weekly</b>", f"The baseline is run {rows[5]['run_id']}.")
    assert lines[5].split()[9:11] == ["crossed", "rose:"]


def test_only_an_explicit_step_sets_or_moves_the_baseline(cli, world):
    assert cli("baseline", "store").code == 2
    first = audit(cli, world, 1, *RISE)
    assert (first.code, "no baseline" in first.err) == (1, True)  # As on a CI runner that keeps no store.
    assert cli("baseline", "store").code == 0
    assert [audit(cli, world, 3, *settings).code for settings in (RISE, (), RISE)] == [3, 0, 3]
    assert audit(cli, world, 3, *RISE, "gate.max_auc=0.55", sets_baseline=True).code == 3
    assert audit(cli, world, 3, *RISE).code == 3
    assert cli("baseline", "store", read_summary("out")["run_id"]).code == 0
    assert audit(cli, world, 3, *RISE).code == 0


def test_a_run_at_another_rate_is_never_no_change(cli, world):
    audit(cli, world, 1, sets_baseline=True)
    assert audit(cli, world, 1, *RISE, "score.fpr=0.05").code == 1
    assert read_summary("out")["change"]["outcome"] == "incomparable"


def next_month(records, seed):
    """Other records, under the same ids and in the same file."""
    world = World(records=records, seed=seed)
    pq.write_table(
        pa.table({"id": world.ids, "label": world.labels, "x": world.rng.normal(size=records)}), "records.parquet"
    )
    return world


def test_a_model_that_is_retrained_on_new_records_is_followed(cli, world):
    audit(cli, world, 1, sets_baseline=True)
    assert audit(cli, next_month(4200, seed=1), 1, *RISE).code == 0
    change = read_summary("out")["change"]
    assert (change["outcome"], change["answers_changed"], change["also_changed"][0]) == (
        "within_noise",
        None,
        "the records",
    )
    assert audit(cli, next_month(2500, seed=2), 2.5, *RISE).code == 3
    assert 'alt="The leak in each run' in Path("out/report.html").read_text()
    rows = json.loads(cli("history", "store", "--json").out)
    assert [row["change"]["outcome"] for row in rows[1:]] == ["within_noise", "rose"]

    *_, before, now = read_runs(open_store("store"))
    other_label = now.reproduce | {"config": {"reference": {"label": "y"}}}
    assert "another label" in compare(before, replace(now, reproduce=other_label)).sentence
    assert "true membership" in compare(*(replace(each, basis="held_out_shadows") for each in (before, now))).sentence


def test_without_the_truth_a_rise_shows_in_the_flags_though_the_estimates_stay_put(cli, world):
    store_shadows(world)
    audit(cli, world, 1, truth=False, sets_baseline=True)
    assert [audit(cli, world, leak, "gate.max_rise=0", truth=False).code for leak in (1, 3)] == [0, 3]
    *_, before, now = read_runs(open_store("store"))
    assert (before.attacks, now.shadows_trained) == (now.attacks, 0)
    assert [each.figure for each in now.change.differences] == ["The share flagged at 1% FPR"]


def test_retraining_alone_seldom_counts_as_a_rise():
    world = World(records=1000, leak=1.5)
    tables = [predictions.to_table(world.model(members), members) for members in (world.half() for _ in range(15))]
    runs = [RunSummary.from_dict(shadowgraph.score(table, what_if=False).summary) for table in tables]
    outcomes = [compare(first, second).outcome for first in runs for second in runs if first is not second]
    assert outcomes.count("rose") <= 0.03 * len(outcomes)


@pytest.mark.parametrize("damaged", ["runs/*/summary.json", "baselines/*"])
def test_a_damaged_baseline_leaves_the_gate_undecided(cli, world, damaged):
    audit(cli, world, 1, sets_baseline=True)
    next(Path("store").glob(damaged)).write_text("{")
    assert [audit(cli, world, 3, *RISE, sets_baseline=sets).code for sets in (False, True, False)] == [1, 0, 0]


def test_prune_keeps_the_baseline_and_the_last_full_run(cli, world):
    for leak, sets_baseline in ((1, True), (1, False), (3, False)):
        audit(cli, world, leak, sets_baseline=sets_baseline)
    audit(cli, world, 1, rows=slice(100))
    cli("prune", "store", "--keep", 1)
    assert len(read_runs(open_store("store"))) == 3
    assert audit(cli, world, 3, *RISE).code == 3


def test_each_name_has_its_own_history_and_a_gate_on_a_rise_needs_one(cli, world):
    audit(cli, world, 1, sets_baseline=True)
    assert audit(cli, world, 3, "name=other", *RISE).code == 1
    assert len(json.loads(cli("history", "store", "--name", "other", "--json").out)) == 1
    assert "several audits" in cli("baseline", "store").err
    assert "Did you mean 'other'?" in cli("history", "store", "--name", "othr").err
    assert cli("history", "absent").code == 2
    Path("audit.toml").write_text(CONFIG.replace("name =", "note ="))
    assert "top-level `name`" in audit(cli, world, 1, *RISE).err


def test_a_damaged_summary_does_not_stop_a_rerun(cli, world):
    for _ in range(2):
        audit(cli, world, 1)
    first, second = sorted(Path("store/runs").glob("*/summary.json"))
    second.write_text(second.read_text().replace('"auc"', '"auk"'))
    done = audit(cli, world, 3)
    assert (done.code, read_summary("out")["change"]["previous_run"]) == (0, first.parent.name)
    assert "is left out" in done.err


def test_plan_says_what_would_be_trained_and_why_and_writes_nothing(cli, world, tmp_path):
    Path("target.parquet").touch()
    Path("audit.toml").write_text(CONFIG + SHADOWS)
    fresh = cli("plan", "audit.toml").out
    assert not Path("store").exists()
    for expected in ("Reference: ingest", "reuse 0, train 4", "the store has none", "from a short trial"):
        assert expected in fresh

    store_shadows(world, 2)
    store, before = open_store("store"), open_store("store").entries()
    more = cli("plan", "audit.toml", "--set", "shadows.count=8", "--set", "shadows.workers=3").out
    assert "Reference: reuse" in more
    assert "reuse 2, train 6" in more
    assert "5 min each (as those took, on a test), 10 min in all with 3 trainers" in more
    assert "differ in epochs (10, now 3)" in cli("plan", "audit.toml", "--set", "shadows.epochs=3").out
    assert store.entries() == before


@pytest.mark.parametrize(
    ("target", "estimate"),
    [
        ('protocol = "mlflow", outputs = "logits", batch_size = 100', "21 requests, 10 s"),
        ("records = 1000", "1,387 requests, 12 min"),  # 2000 ln 2
        ("coverage = 0.5, requests = 60", "60 requests, 30 s"),
    ],
)
def test_plan_counts_requests_and_sends_none(cli, world, target, estimate):
    remote = f'url = "http://127.0.0.1:1/", rate = 2, {target}'
    Path("audit.toml").write_text(CONFIG.replace('predictions = "target.parquet"', remote))
    assert estimate in cli("plan", "audit.toml").out


def age(folder, hours):
    for path in Path(folder).rglob("*"):
        os.utime(path, (time.time() - 3600 * hours,) * 2)


def test_prune_removes_what_is_abandoned_or_old_and_nothing_else(cli, world):
    store_shadows(world)
    Path("audit.toml").write_text(CONFIG)
    store = open_store("store")
    for name in ("a", "a", "b", "a"):
        audit(cli, world, 1, f"name={name}")
    runs = read_runs(store)

    def snapshot(cited_by=None):
        made = Snapshot.new(store, "target")
        made.commit(Chunk([Answer("id", b"", np.ones(2))], ["id"], 1, 1, None))
        if cited_by:
            made.close("finished")
            cited_by.reproduce["target_answers"] = made.folder
            store.put(f"runs/{cited_by.run_id}/summary.json", cited_by.to_json())
        return made.folder

    old_runs, superseded, kept_runs, resumable = snapshot(runs[0]), snapshot(), snapshot(runs[3]), snapshot()
    shadow = artifacts.committed_below(store, "shadows")[0]
    abandoned = [
        f"{shadow}/attempt-{'0' * 12}/{TABLE}",
        f"shadows/{'1' * 24}/attempt-{'1' * 12}/{TABLE}",
        f"checkpoints/{shadow.partition('/')[2]}/seed-1/step-1/manifest.json",
        f"runs/{timestamped_id()}/report.html",
        ".write-check-1",
    ]
    theirs = ["notes.txt", "runs/mine/report.html", "shadows/attempt-mine/x", f"checkpoints/{'2' * 24}/seed-1/x"]
    for key in abandoned + theirs:
        store.put(key, b"x")
    everything = set(store.keys())

    def below(*folders):
        return {key for key in everything if key.startswith(folders)}

    assert "Removed 0 files" in cli("prune", "store").out  # A live run may have written them just now.
    age("store", hours=25)
    assert "Would remove" in cli("prune", "store", "--keep", 1, "--dry-run").out
    assert set(store.keys()) == everything
    assert cli("prune", "store").code == 0
    assert everything - set(store.keys()) == {*abandoned, *below(superseded)}
    assert cli("prune", "store", "--keep", 1).code == 0
    old = [f"runs/{run.run_id}" for run in runs[:2]]
    assert everything - set(store.keys()) == {*abandoned, *below(superseded, old_runs, *old)}
    assert below(kept_runs, resumable) <= set(store.keys())
    assert not Path("store", old[0]).exists()


def test_prune_and_history_work_on_s3(cli, world, bucket):
    for _ in range(2):
        audit(cli, world, 1, f"store={bucket}/a")
    store = open_store(f"{bucket}/a")
    store.put(f"shadows/{'1' * 24}/attempt-{'1' * 12}/{TABLE}", b"x")
    assert cli("prune", f"{bucket}/a", "--keep", 1).code == 0
    assert (len(cli("history", f"{bucket}/a").out.splitlines()), len(store.keys("shadows"))) == (3, 1)
    assert cli("prune", f"{bucket}/a", "--grace-hours", 0).code == 0
    assert store.keys("shadows") == []
