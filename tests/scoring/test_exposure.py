"""Risk, people and groups, on made-up outputs."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import shadowgraph
from shadowgraph.data.outputs import predictions
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.metrics.groups import Naming
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.report.text import markdown, terminal_lines
from shadowgraph.scoring.risk_spread import spread_of
from shadowgraph.verdict import plainly
from shadowgraph.verdict.exposure import POOLED, WORST_POOLED, GroupLeakage
from shadowgraph.verdict.summary import RunSummary, Verdict
from tests.support import World, read_columns, write_predictions

RECORDS = 3000
ROWS = np.arange(RECORDS)
PERSON = np.array([f"person-{row // 3:04d}" for row in ROWS])
WARD = np.where(ROWS < 12, "secret-ward", np.where(ROWS % 5 == 0, "[east](x)", "west"))


def uneven_world(leak=1.0):
    """The east ward's records leak far more than the rest."""
    return World(RECORDS, classes=3, leak=leak * np.where(ROWS % 5 == 0, 4.0, 0.7))


def table(world, members, **columns):
    found = predictions.to_table(world.model(members), members)
    return pa.table(dict(zip(found.column_names, found.columns, strict=True)) | columns)


def halves(world, count, rows_together=1):
    drawn = (world.half()[ROWS // rows_together] for _ in range(count // 2))
    return [table(world, members) for half in drawn for members in (half, ~half)]


@pytest.fixture(scope="module")
def grouped():
    world = uneven_world()
    members, shadows = world.half(), halves(world, 6)
    target = table(world, members, Ward=WARD, coin=world.half(), age=world.rng.uniform(20, 60, RECORDS))
    options = {"group": ["Ward", "coin", "age"], "summary_only": True, "max_group_tpr": 0.6, "what_if": False}
    return world, members, shadows, shadowgraph.score(target, shadows, **options)


def test_members_are_flagged_as_often_as_their_risk_says(grouped):
    _, members, _, result = grouped
    risk, flagged = (result.table[name].to_numpy()[members] for name in ("risk", "flagged"))
    for fifth in np.array_split(np.argsort(risk), 5):
        assert flagged[fifth].mean() == pytest.approx(risk[fifth].mean(), abs=0.1)
    spread = result.summary["risk"]
    assert spread["tenths"][0]["flagged"]["value"] > 0.8 > 0.1 > spread["tenths"][-1]["flagged"]["value"]
    assert spread["in_common"][0]["description"] == "Ward is [east](x)"


def test_risk_needs_no_target(grouped, cli, tmp_path):
    world, _, shadows, result = grouped
    for number, shadow in enumerate(shadows):
        (tmp_path / "shadows").mkdir(exist_ok=True)
        pa.parquet.write_table(shadow, tmp_path / f"shadows/{number}.parquet")
    assert cli("risk", "shadows", "--out", "risk.parquet").code == 0
    assert read_columns("risk.parquet")["risk"] == pytest.approx(result.table["risk"].to_numpy(), abs=1e-4)
    write_predictions(tmp_path / "one/0.parquet", world.model(world.half()), world.half())
    assert "at least 4 shadows" in cli("risk", "one", "--out", "risk.parquet").err


def test_a_ranking_that_the_target_does_not_bear_out_is_not_claimed(grouped):
    subject, sums = Subject(uneven_world().model(ROWS < 0), [], []), None
    risk, members = ROWS / RECORDS, ROWS >= 0
    spread = spread_of(risk, risk < 0.2, members, None, subject, {}, sums, ROWS)
    run = replace(grouped[-1]._run.summary, risk=spread)
    assert (spread.borne_out, spread.in_common) == (False, [])
    assert "can't rank" in plainly.who_is_exposed(run)[0].text
    assert "can't be relied on" in plainly.failed_checks(run)[0]


def test_a_planted_group_is_found_and_crosses_the_gate_that_the_average_passes(grouped):
    summary = grouped[-1].summary
    rows = {(each["column"], each["value"]): each for each in summary["by_group"]}
    assert (rows["Ward", "[east](x)"]["differs"], rows["Ward", "west"]["differs"]) == ("more", "less")
    assert [each["differs"] for (column, _), each in rows.items() if column in ("coin", "age")] == [None] * 6
    assert {"Ward & coin", "Ward & label"} <= {column for column, _ in rows}
    assert (summary["headline"]["tpr"]["high"] < 0.6, summary["gate"]["outcome"]) == (True, "crossed")
    assert "` Ward is [east](x)" in markdown(grouped[-1]._run.summary)


@pytest.mark.parametrize("level", ["leak", "none_found"])
def test_an_exposed_group_is_told_though_no_ceiling_covers_it(grouped, level):
    run = replace(grouped[-1]._run.summary, gate=None, verdict=Verdict(level, "Slight.", "", tolerable=True))
    assert "\n- ` Ward is [east](x) `: " in markdown(run)
    assert any(line.startswith("  - Ward is [east](x): ") for line in terminal_lines(run))
    assert "Ward" not in markdown(replace(run, verdict=Verdict("inconclusive", "Inconclusive.", "")))


def test_a_pool_and_its_worst_group_are_told_once(grouped):
    pool = GroupLeakage("Ward", POOLED, 90, Estimate(0.5, 0.4, 0.6), None, "more")
    worst = GroupLeakage("Ward", WORST_POOLED, 20, Estimate(1.0, 0.7, 1.0), None, "more")
    (told,) = plainly.more_exposed_groups(replace(grouped[-1]._run.summary, by_group=[pool, worst]))
    assert [item.partition(" can")[0] for item in told.items] == [f"{worst}: 100%"]


def test_a_summary_only_report_pools_small_groups(grouped):
    result = grouped[-1]
    assert ("Ward", "(small groups)") in {(each["column"], each["value"]) for each in result.summary["by_group"]}
    assert "secret-ward" not in result.report + json.dumps(result.summary)
    assert "r000" not in result.report


@pytest.mark.parametrize(("leak", "outcome"), [(30.0, "crossed"), (0.0, "undecided")])
def test_a_column_of_small_groups_passes_no_gate_and_hides_no_exposed_one(leak, outcome):
    world = World(RECORDS, classes=3, leak=leak * (ROWS < 40))
    target = table(world, world.half(), clinic=[f"clinic-{row // 40}" for row in ROWS])
    shadows = [predictions.to_table(model, members) for model, members in world.shadows(4)]
    summary = shadowgraph.score(target, shadows, group="clinic", max_group_tpr=0.3, what_if=False).summary
    assert outcome == "crossed" or "too small to compare" in summary["gate"]["reason"]
    assert (summary["gate"]["outcome"], "clinic-" in json.dumps(summary)) == (outcome, False)


def test_random_groups_seldom_differ_and_their_intervals_hold_together():
    rng, claims, misses, members = np.random.default_rng(0), 0, 0, np.arange(4000) < 3000
    for _ in range(100):
        naming = Naming.at(0.01, rng.normal(size=4000) + 2.326 * members, members)  # The true TPR is a half.
        groups = np.array_split(rng.permutation(4000), 8)
        tally = naming.tally(np.concatenate(groups), np.arange(8).repeat([*map(len, groups)]), 8)
        claims += any(naming.differences(tally, 8))
        misses += not all(tpr.low <= 0.5 <= tpr.high for tpr in tally.tprs(8))
    assert (claims <= 3, misses <= 5) == (True, True)


def test_people_are_easier_to_name_than_rows_and_one_on_both_sides_is_a_member():
    world = World(RECORDS, classes=3, leak=1.0)
    members, shadows = world.half()[ROWS // 3], halves(world, 4, rows_together=3)
    people_inside = members.sum() // 3
    members[np.flatnonzero(members)[:60:3]] = False
    target = table(world, members, who=PERSON)
    by_row, by_person = (shadowgraph.score(target, shadows, person=who, what_if=False) for who in (None, "who"))
    assert by_person.summary["headline"]["auc"]["low"] > by_row.summary["headline"]["auc"]["high"]
    counts = by_person.summary["attacks"]["loss"]
    assert (counts["members"], counts["non_members"]) == (people_inside, 1000 - people_inside)
    assert by_person.people.column_names == ["person", "records", "score", "flagged", "risk"]
    assert (by_person.people["records"].to_pylist(), by_row.people) == ([3] * 1000, None)
    assert by_person.people["risk"].to_numpy().mean() > by_person.table["risk"].to_numpy().mean()
    assert "leaks which people" in by_person.verdict.headline
    assert "person-0" in by_person.report
    assert "person-0" not in json.dumps(by_person.summary)


def test_shadows_that_split_peoples_records_pass_no_gate():
    world = World(RECORDS, classes=3, leak=0.0)
    target = table(world, world.half()[ROWS // 3], who=PERSON)
    gate = shadowgraph.score(target, halves(world, 4), person="who", max_tpr=0.2, what_if=False).summary["gate"]
    assert (gate["outcome"], "with `person` too" in gate["reason"]) == ("undecided", True)


@pytest.mark.parametrize(
    ("who", "options", "message"),
    [
        (PERSON, {"person": "whom"}, "no 'whom' column"),
        (np.where(ROWS == 7, "", PERSON), {"person": "who"}, "row 8 names no person"),
        (np.where(ROWS % 3, PERSON, np.char.upper(PERSON)), {"person": "who"}, "only in spelling"),
        (ROWS // 300, {"person": "who"}, "no one to compare"),
        (PERSON, {"max_group_tpr": 0.1}, "needs groups"),
        (PERSON, {"set_aside": 0.01}, "needs 99"),
    ],
)
def test_refusals(who, options, message):
    world = World(RECORDS)
    with pytest.raises(InputError, match=message):
        shadowgraph.score(table(world, world.half(), who=who), **options)


def test_known_non_members_fix_flags_that_the_shadows_would_get_wrong():
    world = World(RECORDS, classes=3)
    shadows, members = halves(world, 4), world.half(0.2)
    outputs = world.model(members)
    outputs.outputs_NC[ROWS, world.labels] += 2
    target = predictions.to_table(outputs, members)
    alone, fixed = (
        shadowgraph.score(target, shadows, fpr=0.05, set_aside=share, max_tpr=1, what_if=False) for share in (0, 0.5)
    )
    assert (alone.summary["flagged"], alone.summary["risk"]) == (None, None)
    assert fixed.summary["flags_true_fpr"]["value"] == pytest.approx(0.05, abs=0.025)
    assert fixed.summary["set_aside"] + fixed.summary["attacks"]["loss"]["non_members"] == (~members).sum()
    assert (fixed.summary["gate"]["outcome"], fixed.table["member_probability"].null_count) == ("undecided", RECORDS)


def test_the_quantile_attack_needs_no_shadows():
    world = World(RECORDS, classes=3, leak=4.0)
    members = world.half(0.4)
    outputs = world.model(members)
    outputs.outputs_NC[ROWS, world.labels] += 10 * world.labels  # Some classes are far easier.
    summary = shadowgraph.score(predictions.to_table(outputs, members), set_aside=0.5, what_if=False).summary
    assert summary["default_attack"] == "quantile"
    assert summary["attacks"]["quantile"]["auc"]["value"] > summary["attacks"]["loss"]["auc"]["value"] + 0.04
    assert summary["flags_true_fpr"]["value"] < 0.025


def test_the_first_page_names_each_tenth_at_the_leading_figures_threshold():
    world = World(3000, leak=2)
    members, shadows = world.half(), [predictions.to_table(*each) for each in world.shadows(4)]
    found = shadowgraph.score(predictions.to_table(world.model(members), members), shadows, what_if=False)
    run = RunSummary.from_dict(found.summary)
    tenths, tpr = run.risk.tenths, run.leading.at(0.01).figure.value
    assert sum(each.named.value * each.count for each in tenths) / members.sum() == pytest.approx(tpr)
    strict = [replace(each, flagged=replace(each.flagged, value=0)) for each in tenths]
    (paragraph,) = plainly.who_is_exposed(replace(run, risk=replace(run.risk, tenths=strict)))
    assert f"safest tenth it is {plainly.share(tenths[-1].named.value)}." in paragraph.text
    assert tenths[-1].named.value > 0
