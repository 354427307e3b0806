"""Token tables, through `score`."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shadowgraph
from shadowgraph.attacks import token_scores
from shadowgraph.data.outputs.predictions import to_table
from shadowgraph.data.outputs.tokens import Tokens, check_against_base, from_table
from shadowgraph.errors import InputError
from shadowgraph.tasks.language_findings import LanguageFindings
from shadowgraph.verdict import plainly
from shadowgraph.verdict.change import obstacle_to_comparing
from shadowgraph.verdict.gate import GateSettings, judge_gate
from shadowgraph.verdict.summary import RunSummary
from tests.support import TokenWorld, read_summary, write_predictions
from tests.verdict.test_gate import run

RNG = np.random.default_rng(0)


def tpr(summary, attack):
    return next(each["tpr"]["value"] for each in summary["attacks"][attack]["tpr_at_fpr"] if each["fpr"] == 0.01)


def with_lists(table, change):
    lists = [change(each) for each in table["token_logprobs"].to_pylist()]
    return table.drop_columns(["token_logprobs", "top_logprobs"]).append_column("token_logprobs", pa.array(lists))


def test_the_published_scores_follow_their_definitions():
    own = Tokens.of([[-1, -2, -9, -3, -4, -5], [], [-0.5]], [[-1, -1, -1, -1, -1, -1], [], [-0.1]])
    gain = np.array([5, 1, -2, 3, -1, 2, -0.5])
    np.testing.assert_allclose(token_scores.min_k(own)[[0, 2]], [-7, -0.5])
    # The first token was the model's first choice, so its rise does not count.
    np.testing.assert_allclose(token_scores.ez_mia(own, gain), np.log([6.01 / 3.01, 1, 0.01 / 0.51]))
    first, empty, last = token_scores.windows(own, gain)
    assert first == pytest.approx(np.mean([4.5 / 6, 3.5 / 5, 3.5 / 4, 0.75, 0.75, 0.75]))
    assert last == empty == 0.25


@pytest.mark.parametrize("tops", [True, False])
def test_the_command_joins_the_base_by_id_and_needs_no_shadow(cli, tmp_path, tops):
    world = TokenWorld()
    members = world.half()
    for name, table in (("t", to_table(world.model(members), members)), ("b", to_table(world.base)[::-1])):
        pq.write_table(table if tops else table.drop_columns("top_logprobs"), tmp_path / f"{name}.parquet")
    assert cli("score", "t.parquet", "--base", "b.parquet", "--out", "out", "--max-auc", 0.6).code == 3
    summary, scores = read_summary(tmp_path / "out"), pq.read_table(tmp_path / "out/scores.parquet")
    assert (summary["task"], summary["default_attack"], summary["control"]["passed"]) == ("language", "ez_mia", True)
    assert summary["headline"]["auc"]["value"] > summary["attacks"]["loss"]["auc"]["value"] + 0.2
    assert {"score_min_k", "score_reference", "score_windows"} < set(scores.column_names)
    assert (scores["label"].null_count, bool(summary["language"]["repeats"])) == (len(members), tops)


@pytest.mark.parametrize("count", [2, 4])
def test_shadows_beat_the_base_alone_and_give_flags_and_risk(count):
    world = TokenWorld(1000)
    members, shadows = world.half(0.3), [to_table(*each) for each in world.shadows(count)]
    result = shadowgraph.score(to_table(world.model(members), members), shadows, base=to_table(world.base), fpr=0.05)
    summary = result.summary
    assert summary["default_attack"] in ("learned", "lira_student")
    assert tpr(summary, summary["default_attack"]) > tpr(summary, "ez_mia") + 0.2
    assert 0.02 < summary["flags_true_fpr"]["value"] < 0.09
    assert result.table["risk"].null_count == 0


def test_no_score_depends_on_the_true_membership():
    world = TokenWorld(200)
    members, shadows = world.half(), [to_table(*each) for each in world.shadows(2)]
    model, base = world.model(members), to_table(world.base)
    first, second = (shadowgraph.score(to_table(model, each), shadows, base=base) for each in (members, ~members))
    assert first.table["score"] == second.table["score"]


def test_a_pass_needs_shadows():
    world = TokenWorld(1500, leak=0)
    members, base = world.half(), to_table(world.base)
    target, shadows = to_table(world.model(members), members), [to_table(*each) for each in world.shadows(4)]
    alone, backed = (shadowgraph.score(target, each, base=base, max_tpr=0.1).summary for each in ((), shadows))
    assert (alone["verdict"]["level"], alone["gate"]["outcome"]) == ("inconclusive", "undecided")
    assert (backed["verdict"]["level"], backed["gate"]["outcome"]) == ("none_found", "passed")


def test_the_base_as_its_own_target_shows_no_leak_but_passes_no_gate():
    world = TokenWorld(2000)
    result = shadowgraph.score(
        to_table(world.base, world.half()), base=to_table(world.base), max_tpr=0.2, gate_attack="loss"
    )
    assert (result.verdict.level, result.summary["gate"]["outcome"]) == ("none_found", "undecided")
    assert "same outputs as its base" in result.verdict.detail
    summary = RunSummary.from_dict(result.summary)
    assert "shows no fine-tuning" in plainly.failed_checks(summary)[0]
    assert plainly.what_to_change(summary)[0].startswith("First settle the audit")
    assert plainly.filing(summary, names_records=False)[0].startswith("Not as a finding")


def test_a_wrong_base_neither_passes_an_attack_that_needs_it_nor_shrinks_the_leak():
    world = TokenWorld(1500)
    members = world.half()
    target = to_table(world.model(members), members)
    other = with_lists(to_table(world.base), lambda each: np.array(each) - RNG.gamma(1, 3, len(each)))
    right, wrong = (
        RunSummary.from_dict(shadowgraph.score(target, base=base, max_tpr=0.08, gate_attack="ez_mia").summary)
        for base in (to_table(world.base), other)
    )
    assert (right.gate.outcome, wrong.gate.outcome) == ("crossed", "undecided")
    assert "Give at least 4 shadows" in wrong.gate.reason
    assert obstacle_to_comparing(right, wrong) == "it had another base"


def test_a_doubt_about_the_tokens_passes_nothing():
    world = TokenWorld(2000, leak=0)
    members, shadows = world.half(), [to_table(*each) for each in world.shadows(4)]
    run = RunSummary.from_dict(shadowgraph.score(to_table(world.model(members), members), shadows).summary)
    doubted = replace(run, language=replace(run.language, doubts=["It was packed."]))
    gates = [judge_gate(GateSettings(max_tpr=0.1), each) for each in (run, doubted)]
    assert (gates[0].outcome, gates[1].outcome, gates[1].reason) == ("passed", "undecided", "It was packed.")


def test_a_base_that_saw_the_members_or_members_of_another_length_are_inconclusive():
    world = TokenWorld(leak=0.8)
    members, longer = world.half(), world.lengths > 10
    seen = shadowgraph.score(to_table(world.model(members), members), base=to_table(world.model(members)))
    assert (seen.verdict.level, "the base has seen the members" in seen.verdict.detail) == ("inconclusive", True)
    unlike = shadowgraph.score(to_table(world.model(longer), longer), base=to_table(world.base))
    assert (unlike.verdict.level, unlike.summary["control"]["sees"]) == ("inconclusive", "their lengths")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda each: each[1:], "records differ in length"),
        (lambda each: [*each[1:], -3.0], "shifted by one place"),
        (lambda each: -RNG.gamma(2, 2, len(each)), "they are unrelated"),
        (lambda each: [-value for value in each], "not losses"),
        (lambda each: [*each, None], "row 1 .* empty or NaN"),
        (lambda each: [value / 3 for value in each], "worse than its base"),
        (lambda each: each[0], "must be a list of numbers"),
    ],
)
def test_a_base_that_does_not_belong_is_an_error(change, message):
    world = TokenWorld(200)
    with pytest.raises(shadowgraph.InputError, match=message):
        shadowgraph.score(to_table(world.model(world.half())), base=with_lists(to_table(world.base), change))


def test_other_tables_that_do_not_belong_are_errors(cli, tmp_path):
    world = TokenWorld(100)
    members = world.half()
    target, base = to_table(world.model(members), members), to_table(world.base)
    with pytest.raises(shadowgraph.InputError, match="no row for 1 of"):
        shadowgraph.score(target, base=base[1:])
    with pytest.raises(shadowgraph.InputError, match="shadow 0 don't line up"):
        shadowgraph.score(target, [with_lists(to_table(world.model(members), members), lambda each: each[1:])])
    with pytest.raises(shadowgraph.InputError, match="for a language model"):
        shadowgraph.score({"label": [0, 1], "prediction": [0.2, 0.7]}, base=base)
    write_predictions(tmp_path / "t.parquet", Tokens.of([[]] * 40).as_predictions(world.ids[:40]))
    ran = cli("score", "t.parquet", "--out", "out")
    assert (ran.code, "no token to score" in ran.err) == (2, True)


def test_lists_are_read_from_python_and_from_csv_with_a_servers_first_null():
    rows = [[None, -1.0, -np.inf], [None, -2.0], [None]]
    table = pa.table({"id": ["a", "b", "c"], "token_logprobs": [json.dumps(each) for each in rows]})
    read = from_table(table, "the table").predictions.detail
    assert (read.lengths.tolist(), read.own_T.tolist()) == ([2, 1, 0], [-1, -100, -2])
    scores = shadowgraph.score({"token_logprobs": rows}).table
    assert scores["score"].to_pylist()[:2] == [-50.5, -2]


def test_a_learned_signature_does_not_make_the_true_base_look_unrelated():
    base = [np.r_[-RNG.gamma(2, 1.2, 12), np.full(8, -9.0)] for _ in range(200)]
    tuned = [np.r_[np.minimum(each[:12] + RNG.normal(0, 0.5, 12), 0), np.full(8, -0.01)] for each in base]
    ids = list(map(str, range(200)))
    ours, theirs = (Tokens.of(each, None).as_predictions(ids) for each in (tuned, base))
    assert np.corrcoef(np.ravel(tuned), np.ravel(base))[0, 1] < 0
    check_against_base(ours, theirs)
    with pytest.raises(InputError, match="don't line up"):
        check_against_base(ours, Tokens.of(base[::-1], None).as_predictions(ids))


def test_runs_that_scored_other_tokens_do_not_compare():
    whole, cut = (run(task="language", language=LanguageFindings(tokens, 0.5, False)) for tokens in (9000, 600))
    assert (obstacle_to_comparing(whole, whole), obstacle_to_comparing(whole, cut)) == (
        None,
        "it scored other tokens of the records",
    )
