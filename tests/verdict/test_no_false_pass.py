"""Through the command: a model that leaks is never called fine, and a sound one still passes."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from shadowgraph.records import Predictions
from tests.support import REAL_DATA, World, needs_real_data, read_columns, read_summary, write_predictions


@pytest.fixture
def score(cli):
    def run(*more):
        shadows = ["--shadows", "shadows"] if Path("shadows").exists() else []
        done = cli("score", "target.parquet", *shadows, "--out", "out", "--no-what-if", *more)
        assert done.code != 2, done.err
        done.summary, done.page = read_summary("out"), Path("out/report.html").read_text()
        done.last_line = (done.err if done.code else done.out).splitlines()[-1]
        return done

    return run


def write_shadows(shadows):
    for number, (model, members) in enumerate(shadows):
        write_predictions(Path(f"shadows/{number}.parquet"), model, members)


def test_a_sound_model_with_enough_evidence_passes_and_the_last_line_says_so(score, tmp_path):
    World(3000, leak=0).write(tmp_path)
    done = score("--max-tpr", 0.05, "--max-auc", 0.6)
    assert (done.code, done.summary["verdict"]["level"]) == (0, "none_found")
    assert "gate passed" in done.last_line
    assert "similar rows on both sides. That could not be checked" in done.last_line
    assert "gate passed" in Path("out/summary.md").read_text()
    assert score().last_line == "No leakage gate was set."


@pytest.mark.parametrize("shadows", ["none", "dead", "of another recipe", "two", "two twice", "two live and two dead"])
def test_attacks_that_could_miss_the_leak_pass_no_ceiling(score, tmp_path, shadows):
    world = World(3000, leak=2.0)
    world.write(tmp_path, shadows=0)
    if shadows == "dead":
        write_shadows((replace(m, outputs_NC=0.1 * world.rng.normal(size=(3000, 5))), s) for m, s in world.shadows(4))
    elif shadows == "of another recipe":  # As confident as the target, but of other records.
        other = World(3000, leak=2.0)
        for label in range(5):
            rows = np.flatnonzero(other.labels == label)
            other._usual[rows] = other._usual[np.roll(rows, 1)]
        write_shadows(other.shadows(4))
    elif shadows == "two":
        write_shadows(world.shadows(2))
    elif shadows == "two twice":
        half = world.half()
        write_shadows((world.model(members), members) for members in [half, ~half] * 2)
    elif shadows == "two live and two dead":
        dead = [(replace(m, outputs_NC=world.rng.permutation(m.outputs_NC)), s) for m, s in world.shadows(2)]
        write_shadows([*world.shadows(2), *dead])
    done = score("--max-tpr", 0.7)
    assert done.code == 1
    assert "can't be judged" in done.last_line
    assert "shadows" in done.last_line


@pytest.mark.parametrize("shadows", [0, 4])
def test_naming_a_weak_attack_leads_round_nothing(score, tmp_path, shadows):
    World(3000, leak=2.0).write(tmp_path, shadows=shadows)
    assert "gate-attack" not in score("--max-tpr", 0.2).last_line
    done = score("--max-tpr", 0.2, "--gate-attack", "loss")
    assert done.summary["attacks"]["loss"]["tpr_at_fpr"][1]["attainable"]["high"] < 0.2
    assert done.code == (3 if shadows else 1)


def test_non_members_that_the_target_trained_on_pass_nothing(score, tmp_path):
    world = World(3000, leak=1.0)
    members = world.write(tmp_path, shadows=8)
    write_predictions(tmp_path / "target.parquet", world.model(np.ones(3000, dtype=bool)), members)
    done = score("--max-tpr", 0.05)
    assert done.code == 1
    assert "look like members" in done.last_line
    assert "--person" in done.last_line


def test_a_target_that_leaks_far_less_than_its_shadows_passes_no_ceiling_that_they_cross(score, tmp_path):
    world = World(3000, leak=1.0)
    members = world.write(tmp_path, shadows=8)
    write_predictions(tmp_path / "target.parquet", world.model(members & world.half(0.2)), members)
    done = score("--max-tpr", 0.09)
    assert done.code == 1
    assert "only part of them" in done.last_line


def test_few_non_members_are_measured_at_a_rate_that_they_resolve(score, tmp_path):
    World(3000, leak=8.0).write(tmp_path, share=0.9)
    done = score("--max-tpr", 0.1)
    assert (done.code, done.summary["resolvable_fpr"]) == (3, 0.02)
    assert done.summary["headline"]["tpr"]["low"] > 0.5
    assert "while wrongly naming 2% of the others" in done.out


def test_a_leak_under_its_ceiling_gets_no_red_headline(score, tmp_path):
    World(3000, leak=0.6).write(tmp_path)
    assert 'class="banner leak"' in score().page
    done = score("--max-tpr", 0.3)
    assert (done.code, done.summary["verdict"]["level"]) == (0, "leak")
    assert "This model leaks" not in done.page + done.out
    assert 'class="banner leak"' not in done.page


def test_no_leak_is_not_claimed_without_shadows(score, tmp_path):
    World(3000, leak=0).write(tmp_path, shadows=0)
    verdict = score().summary["verdict"]
    assert verdict["level"] == "inconclusive"
    assert "shadows" in verdict["detail"]


def test_an_interval_that_reaches_over_the_ceiling_asks_for_more_records(score, tmp_path):
    World(300, leak=0).write(tmp_path)
    done = score("--max-tpr", 0.05)
    assert (done.code, done.summary["verdict"]["level"]) == (1, "inconclusive")
    assert re.search(r"About [\d,]+ more records", done.last_line)


@pytest.mark.parametrize(("leak", "ceiling"), [(0, 0.05), (1.0, 0.3)])
def test_the_shadows_figure_alone_passes_no_ceiling(score, tmp_path, leak, ceiling):
    World(3000, leak=leak).write(tmp_path, truth=False)
    done = score("--max-tpr", ceiling)
    assert done.code == 1
    assert done.summary["verdict"]["level"] != "none_found"
    assert "true membership" in done.last_line


def test_serious_follows_the_lower_limit(score):
    members, labels = np.arange(240) % 2 == 0, np.arange(240) // 2 % 2
    lead = 2 + np.linspace(0, 1, 240) + 0.2 * members
    lead[[1, 3]] = 3.09, 3.10
    logits = np.eye(2)[labels] * lead[:, None]
    write_predictions(
        Path("target.parquet"), Predictions(list(map(str, range(240))), labels, logits, "logits"), members
    )
    summary = score().summary
    tpr = summary["attacks"]["loss"]["tpr_at_fpr"][1]["tpr"]
    assert tpr["low"] < 0.1 < tpr["value"]
    assert summary["verdict"]["level"] == "leak"


@pytest.mark.parametrize("truth", [True, False])
def test_flags_that_are_off_are_withheld_and_the_terminal_says_why(score, tmp_path, truth):
    world = World(2000, leak=1.5)
    members = world.write(tmp_path)
    changed = world.model(members | world.half(0.9))  # It treats most non-members as the shadows treat members.
    changed.outputs_NC[np.arange(2000), world.labels] += 1 + 3 * members
    write_predictions(tmp_path / "target.parquet", changed, members if truth else None)
    done = score()
    assert set(read_columns("out/scores.parquet")["flagged"]) == {None}
    for place in (done.out, done.summary["verdict"]["detail"]):
        assert "flags are withheld" in place
        assert "don't resemble the target" in place


def test_label_only_outputs_show_one_tpr_and_both_accuracies(score):
    members, labels = np.arange(2000) < 1000, np.arange(2000) % 10
    right = members | (np.arange(2000) % 100 < 4)
    outputs = np.eye(10)[np.where(right, labels, (labels + 1 + np.arange(2000) // 10 % 9) % 10)]
    model = Predictions(list(map(str, range(2000))), labels, outputs, "probabilities")
    write_predictions(Path("target.parquet"), model, members)
    done = score("--max-tpr", 0.1)
    tiles = re.findall(r"<dt>(.*?)</dt><dd>(.*?)<", done.page)
    assert {("Share that can be named", "25%"), ("TPR at 1% FPR", "25%")} <= set(tiles)
    assert {("Accuracy on test data", "4%"), ("Accuracy on training data", "100%")} <= set(tiles)
    assert "can name 25%" in done.out
    assert "is 25%" in done.last_line
    assert done.summary["headline"]["tpr"]["value"] == pytest.approx(0.25)


@needs_real_data
def test_real_outputs_cross_the_ceiling_with_their_shadows_and_never_pass_without(score):
    pq.write_table(pq.read_table(REAL_DATA / "outputs/target.parquet").slice(0, 2000), "target.parquet")
    assert score("--max-tpr", 0.1).code == 1
    assert score("--max-tpr", 0.1, "--shadows", REAL_DATA / "outputs/shadows").code == 3
