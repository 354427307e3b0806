"""The attack on leaves within a whole `check`, with shadows on real Ray."""

import pandas as pd
import pytest

import shadowgraph
from shadowgraph.models.leaves.stripping import stripped
from tests.leaves.tree_support import IS_MEMBER, lightgbm_classifier, lightgbm_regressor, table


def records(model, seed=0):
    inputs, labels = table(model, seed=seed, decimals=1)
    frame = pd.DataFrame(inputs, columns=list("abcde")).assign(y=labels)
    return frame[IS_MEMBER], frame[~IS_MEMBER]


def fitted(model, seed=0):
    train = records(model, seed)[0]
    return model.fit(train.drop(columns="y"), train.y)


def tpr(summary, attack):
    return next(each for each in summary["attacks"][attack]["tpr_at_fpr"] if each["fpr"] == 0.05)["tpr"]["value"]


@pytest.fixture(scope="module")
def check(local_ray, tmp_path_factory):
    usual = {"label": "y", "store": str(tmp_path_factory.mktemp("store")), "shadows": 5, "fpr": 0.05, "what_if": False}

    def run(model, has_test_file=True, **options):
        train, test = records(model)
        return shadowgraph.check(model, train, test if has_test_file else None, **usual | options)

    return run


def test_the_file_counts_only_where_it_is_released(check):
    model = fitted(lightgbm_classifier())
    answers, file = (check(model, release=release, max_tpr=0.6) for release in ("answers", "file"))
    assert "score_file" not in answers.table.column_names and answers.summary["leaves"] is None
    assert answers.summary["gate"]["outcome"] != "crossed"

    summary, scores = file.summary, file.table.to_pandas()
    assert summary["shadows_trained"] == 5  # Those that were stored had no scores of their files.
    assert (summary["default_attack"], summary["gate"]["outcome"]) == ("file", "crossed")
    assert tpr(summary, "file") > 0.95 and (scores.score == scores.score_file).all()
    assert scores.risk.mean() > 0.9 > answers.table.to_pandas().risk.mean()
    assert 0.01 < summary["flags_true_fpr"]["value"] < 0.1
    whole, *_, half = (each["tpr"]["value"] for each in summary["leaves"]["by_list"])
    assert half < whole / 2 and "needs a list that holds nearly all the members" in file.report


def test_a_file_of_other_records_is_flagged_at_the_rate_and_does_not_pass(check):
    result = check(fitted(lightgbm_classifier(), seed=1), max_tpr=0.6)
    assert 0.03 < result.summary["over_threshold"] / len(IS_MEMBER) < 0.08
    assert result.summary["leaves"]["is_of_other_records"] and result.summary["gate"]["outcome"] == "undecided"


@pytest.mark.slow
def test_a_stripped_files_shadows_are_stripped_too(check):
    summary = check(stripped(fitted(lightgbm_classifier()))).summary
    assert summary["leaves"]["is_stripped"] and summary["reproduce"]["first_shadow_key"]["file_attack"]["strips_first"]
    of_shadows = next(each for each in summary["shadows_leak"]["tpr_at_fpr"] if each["fpr"] == 0.05)["tpr"]["value"]
    assert tpr(summary, "file") == pytest.approx(of_shadows, abs=0.25)


@pytest.mark.slow
def test_a_count_of_the_members_does_not_name_them_all_where_there_is_no_test_file(check):
    summary = check(fitted(lightgbm_classifier(n_estimators=3, num_leaves=4)), has_test_file=False).summary
    assert tpr(summary, "file") < 0.2 and summary["flagged"] < 0.2 * IS_MEMBER.sum()
    assert summary["leaves"]["lists_are_of_a_shadow"] and len(summary["leaves"]["by_list"]) == 3


@pytest.mark.slow
def test_an_objective_that_can_not_be_reproduced_does_not_pass(check):
    gate = check(
        fitted(lightgbm_regressor(objective="quantile", alpha=0.5, n_estimators=10, num_leaves=3)), max_tpr=0.6
    ).summary["gate"]
    assert gate["outcome"] == "undecided" and "objective quantile" in gate["reason"]
