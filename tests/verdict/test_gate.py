"""The verdict, the comparison and the gate, as functions of a summary."""

import json
import re
from dataclasses import replace

import pytest

from shadowgraph.metrics.classes import ClassFigure
from shadowgraph.metrics.control import Control
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.metrics.resemblance import Resemblance
from shadowgraph.metrics.roc import OperatingPoint, TopPrecision
from shadowgraph.report.text import markdown
from shadowgraph.verdict.change import compare
from shadowgraph.verdict.exposure import ClassExposure, GroupLeakage
from shadowgraph.verdict.gate import GateSettings, judge_gate
from shadowgraph.verdict.rules import RULES
from shadowgraph.verdict.summary import RunSummary, Verdict
from shadowgraph.verdict.verdict import reach_verdict
from tests.support import ROOT

ALIKE = Resemblance(True, 0.01, 0.08, 0.9, 0.9, 0.9, 0.9)


def leakage(tpr=(0.01, 0.005, 0.02), auc=(0.5, 0.48, 0.52)):
    figure = tpr and Estimate(*tpr)
    point = OperatingPoint(0.01, figure, 15, 15, tpr and tpr[0], figure)
    return Leakage(1500, 1500, Estimate(*auc), [point], TopPrecision(1, 1, Estimate(1, 0, 1)))


def run(learned=None, loss=None, **changes):
    unused = "target_accuracy rmia_a flagged estimated_member_share epsilon_lower_bound flags_true_fpr control"
    values = dict.fromkeys(unused.split()) | {
        "attacks": {"loss": loss or leakage(), "learned": learned or leakage()},
        **{name: [] for name in ("attacks_run", "better_than_chance", "precision_at_prior", "by_class", "what_if")},
        **{"basis": "true_membership", "records": 3000, "classes": 2, "shadows": 4, "outputs": "all probabilities"},
        **{"default_attack": "learned", "fpr": 0.01, "flags_resolvable": True, "delta": 0.0, "resemblance": ALIKE},
        **{"exceeds_shadows": False, "one_sided_truth": False, "records_never_in": 0, "records_never_out": 0},
        **{"run_id": "run", "created": "2026-01-01", "target": "model", "verdict": Verdict("leak", "", "")},
    }
    made = RunSummary(**values | changes)
    return replace(made, verdict=reach_verdict(made))


@pytest.mark.parametrize(
    ("given", "outcome", "level"),
    [
        (run(), "passed", "none_found"),
        (run(shadows=2), "undecided", "inconclusive"),
        (run(labelled=False), "undecided", "inconclusive"),
        (run(uncovered_share=0.2), "undecided", "inconclusive"),
        (run(useless_shadows=1), "undecided", "inconclusive"),
        (run(basis="held_out_shadows"), "undecided", "inconclusive"),
        (run(resemblance=replace(ALIKE, resembles=False)), "undecided", "inconclusive"),
        (run(control=Control("labels", Estimate(0.7, 0.6, 0.8), False)), "undecided", "inconclusive"),
        (run(leakage(None), leakage(None)), "undecided", "inconclusive"),
        (run(loss=leakage((0.03, 0.01, 0.06))), "undecided", "inconclusive"),
        (run(leakage((0.025, 0.02, 0.04)), better_than_chance=["learned"]), "passed", "leak"),
        (run(leakage((0.04, 0.035, 0.045)), better_than_chance=["learned"]), "undecided", "leak"),
        (run(leakage((0.04, 0.035, 0.045)), better_than_chance=["learned"], shadows=16), "passed", "leak"),
        (
            run(leakage((0.025, 0.02, 0.04)), better_than_chance=["learned"], attacks_run=["lira_student"]),
            "undecided",
            "leak",
        ),
        (run(flags_true_fpr=Estimate(0.03, 0.02, 0.04)), "undecided", "inconclusive"),
        (run(leakage((0.12, 0.0, 0.36)), better_than_chance=["learned"]), "undecided", "leak"),
        (run(leakage((0.15, 0.11, 0.2)), better_than_chance=["learned"]), "crossed", "serious"),
        (run(loss=leakage((0.15, 0.11, 0.2)), better_than_chance=["loss", "learned"], shadows=2), "crossed", "serious"),
    ],
)
def test_a_ceiling_of_five_percent(given, outcome, level):
    assert (judge_gate(GateSettings(max_tpr=0.05), given).outcome, given.verdict.level) == (outcome, level)


@pytest.mark.parametrize(("shadows", "outcome"), [(4, "undecided"), (16, "passed")])
def test_few_shadows_of_a_regression_leave_room_for_half_as_many_again(shadows, outcome):
    found = run(leakage((0.175, 0.117, 0.216)), better_than_chance=["learned"], shadows=shadows)
    assert judge_gate(GateSettings(max_tpr=0.27), found).outcome == "passed"
    assert judge_gate(GateSettings(max_tpr=0.27), replace(found, attacks_run=["lira_student"])).outcome == outcome


@pytest.mark.parametrize(("own_fpr", "level"), [(0.02, "serious"), (0.7, "none_found")])
def test_a_group_whose_members_stand_out_from_its_other_records_is_a_serious_leak(own_fpr, level):
    found = run(by_group=[GroupLeakage("region", "Isles", 60, Estimate(0.78, 0.6, 0.9), own_fpr, "more")])
    assert "does not hold where region is Isles" in judge_gate(GateSettings(max_tpr=0.05), found).reason
    verdict = found.verdict
    assert verdict.level == level
    assert ("of one group" in verdict.headline and "Where region is Isles, 78%" in verdict.detail) == (own_fpr < 0.1)


def test_brief_shadows_are_blamed_on_quick_and_not_on_the_recipe():
    found = run(resemblance=replace(ALIKE, resembles=False), shadows_are_brief=True)
    assert "--quick shortened" in found.verdict.detail
    assert "own recipe" not in found.verdict.detail


def test_a_shifted_test_file_crosses_a_ceiling_only_if_the_shadows_do_too():
    large, shifted = leakage((0.15, 0.11, 0.2)), Control("labels", Estimate(0.7, 0.6, 0.8), False)
    runs = [run(large, control=shifted, shadows_leak=theirs) for theirs in (leakage(), large)]
    assert [judge_gate(GateSettings(max_tpr=0.05), each).outcome for each in runs] == ["undecided", "crossed"]


def test_a_leak_that_the_shadows_bear_out_is_serious_whatever_the_control_says():
    large, shifted = leakage((0.15, 0.11, 0.2)), Control("labels", Estimate(0.7, 0.6, 0.8), False)
    runs = [
        run(large, control=shifted, shadows_leak=each, better_than_chance=["learned"]) for each in (leakage(), large)
    ]
    assert [each.verdict.level for each in runs] == ["inconclusive", "serious"]


def test_a_small_leak_on_few_test_rows_gets_a_calm_headline_and_asks_for_test_rows():
    found = run(replace(leakage((0.03, 0.012, 0.07)), members=5000, non_members=300), better_than_chance=["learned"])
    assert "seems small" in found.verdict.headline
    assert "About 1,100 more records that it did not train on" in judge_gate(GateSettings(max_tpr=0.05), found).reason


def test_the_docs_list_every_rule_in_order():
    section = (ROOT / "docs/gate.md").read_text().split("## What every pass needs")[1].split("\n#")[0]
    assert [name.lower() for name in re.findall(r"^\| \*\*(.*?)\*\*", section, re.MULTILINE)] == [
        rule.name for rule in RULES
    ]


def test_a_classs_name_stays_text_in_markdown():
    figure = ClassFigure(Estimate(0.9, 0.8, 1.0), None)
    found = run(class_exposure=[ClassExposure("[x](y)", 1, 100, figure, figure)])
    text = markdown(replace(found, gate=judge_gate(GateSettings(max_tpr=0.05), found)))
    assert text.count("[x](y)") == text.count("` class '[x](y)' `") == 2


def test_the_advice_allows_for_the_interval_narrowing_with_the_root_of_the_records():
    wide = run(leakage((0.02, 0.0, 0.08)))
    assert "About 11,000 more records" in judge_gate(GateSettings(max_tpr=0.05), wide).reason  # 3,000 x (1.2 x 4 - 1)
    assert "Guessing alone" in judge_gate(GateSettings(max_tpr=0.01), run()).reason


def rise(baseline, now, is_baseline=True):
    return judge_gate(GateSettings(max_rise=0), replace(now, change=compare(baseline, now, None, is_baseline))).outcome


def test_a_rise_is_judged_only_against_a_baseline_that_compares():
    grown = run(leakage((0.2, 0.17, 0.23)))
    assert [rise(run(), run()), rise(run(), grown), rise(grown, run())] == ["passed", "crossed", "passed"]
    assert rise(run(), run(), is_baseline=False) == "undecided"
    last_month = run(reproduce={"dataset_digest": "other"})
    assert [rise(last_month, run()), rise(last_month, grown)] == ["passed", "crossed"]
    for change in ({"records": 9000}, {"shadows": 16}, {"fpr": 0.1}):
        assert rise(run(**change), run()) == "undecided"
    assert rise(run(attacks={"loss": leakage()}, default_attack="loss", shadows=0), run()) == "undecided"
    blind = {"basis": "held_out_shadows", "flagged": 30, "better_than_chance": ["learned"]}
    assert rise(run(**blind), run(**blind)) == "passed"
    assert rise(run(**blind), run(**blind, estimated_member_share=Estimate(0.01, 0, 0.05))) == "undecided"
    noisy = leakage((0.1, 0.0, 0.4), (0.5, 0.3, 0.7))
    assert rise(run(noisy, noisy), run(noisy, noisy)) == "undecided"


def test_a_summary_reads_back_with_fields_added_or_missing():
    values = json.loads(run().to_json())
    assert RunSummary.from_dict(values | {"from_a_later_version": 1}) == run()
    del values["quality"], values["task"], values["attacks"]["learned"]["tpr_at_fpr"][0]["attainable"]
    assert RunSummary.from_dict(values).leading.at(0.01).figure == Estimate(0.01, 0.005, 0.02)


def test_a_targets_name_stays_text_in_markdown():
    assert markdown(run(target="``[x](y)\n# <b>")).splitlines()[0] == "## Membership audit of ``` ``[x](y) # <b> ```"
