"""What the file means for a whole run: its verdict, its gate, its report, and a baseline from before."""

import html
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import shadowgraph
from shadowgraph.audits.config import AuditConfig
from shadowgraph.errors import InputError
from shadowgraph.verdict.change import compare
from shadowgraph.verdict.file_verdict import with_the_file_counted
from shadowgraph.verdict.gate import judge_gate
from shadowgraph.verdict.leaves import LeafFindings
from shadowgraph.verdict.settings import GateSettings
from shadowgraph.verdict.stored import FileFindings, Stored
from shadowgraph.verdict.summary import RunSummary
from shadowgraph.verdict.tested import what_was_tested
from shadowgraph.verdict.verdict import reach_verdict
from tests.files.support import customers, encoded
from tests.support import World, read_summary

FRAME, CLASSES, _ = customers(600)
TABLE = FRAME.assign(account=[f"AC{each}" for each in np.random.default_rng(0).choice(10**9, 600)], late=CLASSES)
TRAIN, TEST = TABLE[:400], TABLE[400:]
ROWS = FileFindings([Stored("rows", "Model.kept", 40)], people=40)


def test_an_encoder_of_accounts_crosses_the_gate_and_no_account_is_repeated(cli):
    model = encoded(LogisticRegression(), ["account"]).fit(TRAIN.drop(columns="late"), TRAIN.late)
    joblib.dump(model, "model.joblib")
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    given = "model.joblib --trust-pickle --train train.csv --test test.csv --label late --shadows 0 --no-what-if"
    done = cli("check", *given.split(), "--max-tpr", 1, "--summary-only", "--out", "out")
    summary, page = read_summary("out"), html.unescape(Path("out/report.html").read_text())
    assert (done.code, summary["verdict"]["level"], summary["release"]) == (3, "serious", "file")
    assert {
        "what": "values",
        "where": "OneHotEncoder.categories_",
        "people": 400,
        "column": "account",
        "is_a_file": False,
    } in summary["file"]["stored"]
    assert "--release answers" in done.err
    assert all(words in page for words in ("Released: the model's file", "min_frequency", "Opinion 28/2024"))
    said = done.out + done.err + page + Path("out/summary.json").read_text() + Path("out/summary.md").read_text()
    assert not any(account[2:] in said for account in TABLE.account)


def test_the_file_is_left_alone_if_only_answers_are_released_and_a_function_shows_none():
    model = encoded(KNeighborsClassifier(50)).fit(TRAIN.drop(columns="late"), TRAIN.late)
    options = {"label": "late", "shadows": 0, "what_if": False}
    answers = shadowgraph.check(model, TRAIN, TEST, release="answers", **options)
    assert (answers.summary["release"], answers.summary["file"]) == ("answers", None)
    assert "safe to hand over" in answers.report
    hidden = shadowgraph.check(model.predict_proba, TRAIN, TEST, **options)
    assert hidden.summary["file"]["unread"] and "--release answers" in hidden.verdict.detail


def test_a_file_is_refused_where_there_is_no_model():
    config = {"reference": {"dataset": "data.csv"}, "target": {"predictions": "answers.csv"}}
    assert AuditConfig.model_validate(config).released == "answers"
    with pytest.raises(InputError, match="needs the model itself"):
        shadowgraph.audit(config | {"release": "file"})


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A run of answers that passes."""
    folder = tmp_path_factory.mktemp("sound")
    World(3000, leak=0).write(folder)
    result = shadowgraph.score(folder / "target.parquet", folder / "shadows", what_if=False)
    return RunSummary.from_dict(result.summary)


@pytest.mark.parametrize(
    ("file", "level", "outcome", "searched"),
    [
        (FileFindings(), "none_found", "passed", "Yes"),
        (ROWS, "serious", "crossed", "Yes"),
        (FileFindings(unread=["Model.engine"]), "inconclusive", "undecided", "No"),
        (FileFindings(has_trees=True), "inconclusive", "undecided", "Yes"),
    ],
)
@pytest.mark.parametrize("limit", [{"max_tpr": 0.5}, {"max_auc": 1}, {"max_rise": 1}])
def test_only_a_file_that_was_searched_and_is_clean_passes(sound, file, level, outcome, searched, limit):
    run = replace(sound, release="file", file=file)
    run = replace(run, verdict=reach_verdict(run), change=compare(sound, run, is_baseline=True))
    gate = judge_gate(GateSettings(**limit), run)
    assert (with_the_file_counted(run.verdict, run).level, gate.outcome) == (level, outcome)
    assert ("weights and gradients were not tried" if outcome == "passed" else "--release answers") in gate.reason
    extents = {each.attack.partition(":")[0]: each.extent for each in what_was_tested(run)}
    assert (extents["Exfiltration"], extents["Membership inference, from the file"]) == (searched, "No")
    assert RunSummary.from_dict(run.to_dict()).file == file


def test_trees_that_could_not_be_read_are_not_blamed_on_the_shadows(sound):
    leaves = LeafFindings(False, ["how its trees were grown"], 0.0, False, 0)
    run = replace(sound, release="file", file=FileFindings(has_trees=True), leaves=leaves)
    reason = judge_gate(GateSettings(max_tpr=0.5), run).reason
    assert "can't reproduce how its trees were grown" in reason and "shadows" not in reason


def test_a_baseline_of_the_answers_is_compared_with_the_answers(sound):
    attacks = sound.attacks | {"file": sound.leading}
    run = replace(sound, release="file", file=FileFindings(has_trees=True), attacks=attacks, default_attack="file")
    assert run.headline_attack == "file"
    run = replace(run, change=compare(sound, run, is_baseline=True))
    assert sound.headline_attack in {each.attack for each in run.change.differences}
    gate = judge_gate(GateSettings(max_rise=0.02), run)
    assert gate.outcome == "passed" and "baseline has no figure of the file" in gate.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "outcome"),
    [
        (KNeighborsClassifier(50), "crossed"),
        (LogisticRegression(), "passed"),
        (RandomForestClassifier(20, max_depth=2, random_state=0), "passed"),
    ],
    ids=["neighbours", "logistic", "a shallow forest"],
)
def test_with_default_settings_only_the_file_with_rows_is_stopped(learner, outcome, local_ray):
    frame, classes, _ = customers(5000)
    model, table = encoded(learner).fit(frame[:2500], classes[:2500]), frame.assign(late=classes)
    gate = shadowgraph.check(model, table[:2500], table[2500:], "late", max_tpr=0.1).summary["gate"]
    assert gate["outcome"] == outcome, gate
