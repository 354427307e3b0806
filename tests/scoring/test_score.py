import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Predictions
from shadowgraph.storage.locations import open_file
from tests.support import (
    REAL_DATA,
    World,
    as_probabilities,
    needs_real_data,
    read_columns,
    read_summary,
    write_predictions,
)


@pytest.fixture
def score(cli, tmp_path):
    def run(*more, code=0):
        shadows = ["--shadows", "shadows"] if (tmp_path / "shadows").exists() else []
        done = cli("score", "target.parquet", *shadows, "--out", "out", "--no-what-if", *more)
        assert done.code == code, done.err
        return done.err if code == 2 else (read_summary("out"), read_columns("out/scores.parquet"))

    return run


def write_shadows(folder, shadows):
    for number, (model, members) in enumerate(shadows):
        write_predictions(folder / "shadows" / f"{number}.parquet", model, members)


@pytest.mark.parametrize(("shadows", "classes"), [(2, 5), (4, 2), (4, 10), (256, 5)])
def test_the_default_beats_loss_and_keeps_up_with_rmia_and_flags_at_the_rate_asked(score, tmp_path, shadows, classes):
    members = World(4000, classes).write(tmp_path, shadows, truth=False)
    summary, scores = score("--fpr", 0.05)
    auc = {name: roc_auc_score(members, values) for name, values in scores.items() if name.startswith("score")}
    assert auc["score"] > auc["score_loss"] + 0.1
    assert auc["score"] > max(auc["score_rmia_online"], auc["score_rmia_offline"]) - 0.005
    # One pair is tried with a single reference each, which errs toward too few flags where noise is independent.
    assert (0.015 if shadows == 2 else 0.025) < scores["flagged"][~members].mean() < 0.075
    assert summary["estimated_member_share"]["value"] == pytest.approx(0.5, abs=0.05)
    assert (summary["basis"], summary["verdict"]["level"]) == ("held_out_shadows", "serious")
    assert "estimated from held-out shadows" in (tmp_path / "out/report.html").read_text()


def test_a_thousand_classes(score, tmp_path):
    World(2500, classes=1000).write(tmp_path)
    summary, _ = score()
    assert summary["attacks"][summary["default_attack"]]["auc"]["low"] > 0.95


def test_neither_the_truth_nor_the_order_of_rows_changes_a_score(score, tmp_path):
    World(600).write(tmp_path)
    summary, with_truth = score()
    assert summary["basis"] == "true_membership"
    for path in (tmp_path / "target.parquet", tmp_path / "shadows/shadow-001.parquet"):
        table = pq.read_table(path).take(np.random.default_rng(0).permutation(600))
        pq.write_table(table.drop_columns("member") if "target" in path.name else table, path)
    np.testing.assert_equal(score()[1], with_truth)


def test_probabilities_follow_the_share_of_members(score, tmp_path):
    members = World(4000).write(tmp_path, truth=False, share=0.25)
    probability = score()[1]["member_probability"]
    for band in (probability < 0.1, probability > 0.8, probability >= 0):
        assert members[band].mean() == pytest.approx(probability[band].mean(), abs=0.05)


def test_a_sharper_target_is_attacked_as_well(score, tmp_path):
    world = World(3000)
    members = world.write(tmp_path)
    alike = roc_auc_score(members, score()[1]["score"])
    write_predictions(tmp_path / "target.parquet", world.model(members, sharpness=3), members)
    summary, scores = score()
    assert roc_auc_score(members, scores["score"]) > alike - 0.01
    assert not summary["resemblance"]["resembles"]


@pytest.mark.parametrize(("shadows", "classes"), [(2, 5), (4, 5), (4, 2)])
def test_a_target_that_trained_on_none_of_the_records(score, tmp_path, shadows, classes):
    world = World(3000, classes)
    write_shadows(tmp_path, world.shadows(shadows))
    stranger = world.model(world.half(0))
    write_predictions(tmp_path / "target.parquet", stranger)
    summary, scores = score()
    assert summary["verdict"]["level"] == "no_members_seen"
    assert scores["member_probability"].mean() < 0.05

    write_predictions(tmp_path / "target.parquet", stranger, world.half())
    summary, _ = score()
    auc = summary["attacks"][summary["default_attack"]]["auc"]
    assert auc["low"] < 0.5 < auc["high"]
    assert summary["verdict"]["level"] == "inconclusive"  # These shadows remember, and so are not this model's.


def test_shadows_that_learned_nothing_never_make_a_leak_read_as_none(score, tmp_path):
    world = World(2000)
    members = world.half()
    untrained = [
        (replace(model, outputs_NC=0.1 * world.rng.normal(size=(2000, 5))), split) for model, split in world.shadows(4)
    ]
    write_shadows(tmp_path, untrained)
    write_predictions(tmp_path / "target.parquet", world.model(members))
    summary, scores = score("--max-auc", 0.6, code=1)
    assert (summary["verdict"]["level"], summary["gate"]["outcome"]) == ("inconclusive", "undecided")
    assert "shadows don't resemble the target" in (tmp_path / "out/report.html").read_text()
    assert roc_auc_score(members, scores["score"]) > 0.7


def test_with_no_shadows_the_calibrated_columns_are_null(score, tmp_path):
    World(300).write(tmp_path, shadows=0, truth=False)
    summary, scores = score()
    assert list(scores) == [
        "id",
        "label",
        "score",
        "member_probability",
        "flagged",
        "score_loss",
        "score_modified_entropy",
        "risk",
    ]
    assert set(scores["member_probability"]) == set(scores["flagged"]) == {None}
    assert (summary["basis"], summary["verdict"]["level"]) == ("none", "not_measured")


@pytest.mark.parametrize("splits", ["one shadow", "three independent", "always in or out", "all out", "all in"])
def test_shadows_with_other_splits_still_score_every_record(score, tmp_path, splits):
    world = World(1000)
    members = world.write(tmp_path, shadows=0)
    halves = [world.half() for _ in range(1 if splits == "one shadow" else 3)]
    for half in halves:
        if splits == "always in or out":
            half[:100], half[100:200] = True, False
        elif splits.startswith("all"):
            half[:] = splits == "all in"
    write_shadows(tmp_path, [(world.model(half), half) for half in halves])
    summary, scores = score()
    assert all(np.isfinite(values).all() for name, values in scores.items() if name.startswith("score"))
    assert roc_auc_score(members, scores["score"]) >= roc_auc_score(members, scores["score_loss"]) - 0.01
    assert summary["records_never_out"] == np.all(halves, axis=0).sum()


@pytest.mark.parametrize("shadows", [0, 2, 4])
@pytest.mark.parametrize("records", [1, 6])
def test_a_handful_of_records_with_one_output_is_no_evidence(score, tmp_path, shadows, records):
    same = Predictions(list("abcdef")[:records], np.zeros(records, np.int64), np.ones((records, 3)), "logits")
    members = np.arange(records) % 2 == 0
    write_predictions(tmp_path / "target.parquet", same, members)
    write_shadows(tmp_path, [(same, members ^ bool(number % 2)) for number in range(shadows)])
    summary, scores = score()
    assert np.isfinite(scores["score"]).all()
    assert summary["verdict"]["level"] in ("inconclusive", "not_measured")
    assert all(point["tpr"] is None for attack in summary["attacks"].values() for point in attack["tpr_at_fpr"])


def test_one_hot_outputs_get_the_label_only_attack(score, tmp_path):
    world = World(3000)
    members = world.write(tmp_path)
    model = world.model(members)
    one_hot = np.eye(5)[model.outputs_NC.argmax(axis=1)]
    write_predictions(tmp_path / "target.parquet", replace(model, outputs_NC=one_hot, kind="probabilities"), members)
    summary, scores = score()
    assert summary["outputs"] == "labels only"
    assert "the label-only attack ran" in (tmp_path / "out/report.html").read_text()
    assert roc_auc_score(members, scores["score"]) > roc_auc_score(members, scores["score_loss"]) + 0.02


def test_a_what_if_equals_a_real_audit_of_the_reduced_outputs(score, tmp_path):
    world = World(1500, classes=8)
    members = world.write(tmp_path)
    full = as_probabilities(world.model(members))
    write_predictions(tmp_path / "target.parquet", full, members)
    what_ifs = {row["outputs"]: row["leakage"]["auc"]["value"] for row in score("--what-if")[0]["what_if"]}
    assert len(what_ifs) == 3
    write_predictions(tmp_path / "target.parquet", replace(full, outputs_NC=full.outputs_NC.round(2)), members)
    summary, _ = score()
    real = summary["attacks"][summary["default_attack"]]["auc"]["value"]
    assert what_ifs[summary["outputs"]] == pytest.approx(real, abs=0.002)


def test_the_gate_exits_3_after_the_results_are_written(score, tmp_path):
    World(1000, leak=1).write(tmp_path)
    assert score("--max-auc", 0.99, "--max-tpr", 0.99)[0]["gate"]["outcome"] == "passed"
    assert score("--max-auc", 0.6, code=3)[0]["gate"]["outcome"] == "crossed"
    spanned = score("--max-tpr", 0.02, code=1)[0]  # Crossing needs evidence, as passing does.
    assert spanned["headline"]["tpr"]["low"] < 0.02 < spanned["headline"]["tpr"]["value"]
    assert re.search(r"About 2\d0 more records", spanned["gate"]["reason"])  # The last bit of a logit moves it.
    assert score("--max-tpr", 0.99, "--fpr", 0.0001, code=1)[0]["gate"]["outcome"] == "undecided"


def test_an_inverted_truth_never_reads_as_no_leak(score, tmp_path):
    world = World(1000)
    members = world.half()
    write_predictions(tmp_path / "target.parquet", world.model(members), ~members)
    assert "inverted" in score("--max-auc", 0.6, code=1)[0]["verdict"]["detail"]


def test_a_target_that_leaks_where_its_shadows_do_not_passes_no_gate(score, tmp_path):
    write_shadows(tmp_path, World(1500, leak=0).shadows(4))
    memoriser = World(1500, leak=12)
    write_predictions(tmp_path / "target.parquet", memoriser.model(memoriser.half(0.07)))
    assert score("--max-auc", 0.6, code=1)[0]["verdict"]["level"] == "inconclusive"


@pytest.mark.parametrize("design", ["each record in half of them", "a pair but for one record"])
def test_dependent_splits_do_not_give_the_answer_away_in_rehearsal(score, tmp_path, design):
    world = World(1500, leak=0)
    members = world.write(tmp_path, shadows=0, truth=False)
    if design == "each record in half of them":
        halves = world.rng.random((4, 1500)).argsort(axis=0) < 2
    else:
        halves = np.stack([half := world.half(), ~half])
        halves[:, 0] = False
    write_shadows(tmp_path, [(world.model(half), half) for half in halves])
    summary, scores = score()
    assert max(attack["auc"]["value"] for attack in summary["attacks"].values()) < 0.55
    assert scores["flagged"][~members].mean() < 0.03


def test_a_target_kept_among_its_shadows_is_not_used_as_one(score, tmp_path):
    World(300).write(tmp_path)
    shutil.copy(tmp_path / "target.parquet", tmp_path / "shadows")
    assert score()[0]["shadows"] == 4
    pq.write_table(pq.read_table("target.parquet").drop_columns("member"), "target.parquet")
    assert "the target's own outputs" in score(code=2)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.slice(1), "no row for 1 of the target's 100 ids, such as 'r000000'"),
        (lambda table: table.drop_columns("member"), "needs a 'member' value"),
        (lambda table: table.set_column(1, "label", [np.zeros(100, int)]), "has label 0 in"),
    ],
)
def test_a_shadow_that_does_not_fit_the_target_is_refused(score, tmp_path, spoil, message):
    World(100).write(tmp_path)
    path = tmp_path / "shadows/shadow-002.parquet"
    pq.write_table(spoil(pq.read_table(path)), path)
    assert message in score(code=2)
    assert not (tmp_path / "out/summary.json").exists()


def test_a_run_replaces_an_older_runs_files_but_never_its_own_input(cli, score, tmp_path):
    World(100).write(tmp_path, shadows=0)
    score("--submission", 5)
    score()
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == [
        "report.html",
        "scores.parquet",
        "summary.json",
        "summary.md",
    ]
    shutil.copy("target.parquet", "scores.parquet")
    assert "overwrite its own input" in cli("score", "scores.parquet", "--out", ".").err


def test_it_reads_and_writes_s3(cli, tmp_path, bucket):
    World(200).write(tmp_path, shadows=2)
    for path in tmp_path.rglob("*.parquet"):
        open_file(f"{bucket}/{path.relative_to(tmp_path)}").write(path.read_bytes())
    done = cli("score", f"{bucket}/target.parquet", "--shadows", f"{bucket}/shadows", "--out", f"{bucket}/out")
    assert done.code == 0
    assert b'"shadows": 2' in open_file(f"{bucket}/out/summary.json").read()


def test_it_loads_neither_ray_nor_torch(tmp_path):
    World(100).write(tmp_path, shadows=0)
    blocked = "import sys; sys.modules.update(ray=None); from shadowgraph.cli import main\n"
    script = blocked + "try: main(sys.argv[1:])\nfinally: assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "score", "target.parquet", "--out", "o"], cwd=tmp_path, check=True)


def test_predictions_with_no_label_get_the_attacks_that_need_none(score, tmp_path):
    World(2000, leak=4).write(tmp_path)
    pq.write_table(pq.read_table("target.parquet").drop_columns("label"), "target.parquet")
    summary, scores = score("--max-auc", 0.999, code=1)
    assert summary["attacks_run"] == ["loss", "lira_online", "lira_offline", "rmia_online", "rmia_offline", "learned"]
    assert summary["headline"]["auc"]["low"] > 0.7
    assert set(scores["label"]) == {None}
    assert "have no labels" in (tmp_path / "out/report.html").read_text()


@needs_real_data
def test_real_cifar100_outputs(cli, tmp_path):
    target = pq.read_table(REAL_DATA / "outputs/target.parquet").sort_by("id")
    members = target["member"].to_numpy()
    pq.write_table(target.drop_columns("member"), tmp_path / "blind.parquet")
    shadows = REAL_DATA / "outputs/shadows"
    assert cli("score", "blind.parquet", "--shadows", shadows, "--out", "out", "--no-what-if").code == 0
    scores = read_columns("out/scores.parquet")

    published = {"loss": 0.895, "lira_online": 0.910, "rmia_online": 0.927, "rmia_offline": 0.923}
    for name, auc in published.items():
        assert roc_auc_score(members, scores[f"score_{name}"]) > auc - 0.005
    roc = Roc.of(scores["score"], members)
    assert roc.auc().value > 0.946
    assert roc.at(0.01).tpr.value > 0.39
    assert roc.at(0.001).tpr.value > 0.12
    assert 0.005 < scores["flagged"][~members].mean() < 0.02
