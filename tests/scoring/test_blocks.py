"""Many records are attacked in blocks, which must cost neither strength nor the flags' threshold."""

import os
import tempfile
import tracemalloc
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from shadowgraph.attacks import sums
from shadowgraph.cluster.scoring import RayCrew
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.outputs import predictions
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.data.subject import Subject
from shadowgraph.errors import AuditError
from shadowgraph.records import Membership, Predictions
from shadowgraph.scoring import attacking, dealing
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.score import score
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.shadows.splits import fold_members
from shadowgraph.storage import parquet
from shadowgraph.tasks.classification import Classification
from shadowgraph.tasks.regression import Regression
from tests.support import World

RECORDS, NO_WHAT_IF = 9000, ScoreSettings(what_if=False)


def made_up(records=RECORDS, classes=2, shadows=4, people=1, pool=0):
    """Each person has that many records in a row."""
    world = World(records, classes, leak=2 / people)

    def half():
        return world.half()[: records // people].repeat(people)

    members, splits = half(), [each for _ in range(shadows // 2) for first in [half()] for each in (first, ~first)]
    traits = Traits((np.arange(records) // people).astype(str).astype(object) if people > 1 else None)
    names, truth = [f"{each}" for each in range(classes)], Membership(members, np.ones_like(members))
    subject = Subject(world.model(members), names, world.ids, truth, traits=traits)
    models = [(world.model(split), split) for split in splits]
    if pool:
        others = World(pool, classes, leak=2, seed=1)
        ids, labels = world.ids + [f"pool/{each}" for each in others.ids], np.r_[world.labels, others.labels]
        nobody = world.half(0)
        models = [
            (
                Predictions(ids, labels, np.vstack([world.model(nobody).outputs_NC, each.outputs_NC]), "logits"),
                np.r_[nobody, split],
            )
            for each, split in others.shadows(shadows)
        ]
    return subject, models


def scored(subject, models, settings=NO_WHAT_IF, kind=Classification, **more):
    tables = [predictions.to_table(*each) if isinstance(each, tuple) else each for each in models]
    return score(subject, kind.of(subject), ShadowSet.in_memory(tables), settings, **more)


def as_regression(subject, models):
    def changed(model):
        error = np.diff(model.outputs_NC)[:, 0] * (2 * model.labels - 1)
        labels = np.arange(len(model)) % 100.0
        return Predictions(model.ids, labels, (labels + np.exp(-error / 4))[:, None], "quantities")

    return replace(subject, predictions=changed(subject.predictions), class_names=[]), [
        (changed(m), s) for m, s in models
    ]


def with_files(subject, models):
    def file(members):
        return FileScores(2 * np.random.default_rng(members.sum()).normal(size=len(members)) + 4 * members - 2)

    tables = [file(split).added_to(predictions.to_table(model, split)) for model, split in models]
    return replace(subject, file=file(subject.truth.member)), tables


CASES = {
    "two pairs": lambda: made_up(),
    "one pair": lambda: made_up(shadows=2),
    "no shadows": lambda: made_up(shadows=0),
    "a pool": lambda: made_up(pool=5000),
    "people": lambda: made_up(people=2),
    "many classes": lambda: made_up(classes=30),
    "regression": lambda: (*as_regression(*made_up()), NO_WHAT_IF, Regression),
    "files": lambda: with_files(*made_up()),
}


@pytest.mark.parametrize("case", CASES)
def test_blocks_give_what_the_whole_gives(monkeypatch, case):
    given = CASES[case]()
    whole = scored(*given)
    monkeypatch.setattr(dealing, "_MOST_RECORDS", RECORDS // 3)
    in_blocks = scored(*given)
    before, after = whole.findings, in_blocks.findings
    assert after.attacks_run == before.attacks_run
    assert not np.array_equal(in_blocks.records.scores, whole.records.scores)
    assert parquet.own_schema(in_blocks.to_parquet()) == whole.table().schema
    assert in_blocks.table()["score_loss"].to_numpy() == pytest.approx(whole.table()["score_loss"].to_numpy(), 1e-6)
    if before.shadows:  # Offline RMIA's setting is chosen by this. Two that nearly tie can be far apart in AUC.
        assert in_blocks.known.roc("rmia_offline").strength() > whole.known.roc("rmia_offline").strength() - 0.02
    for name in before.attacks.keys() - {"rmia_offline"}:
        assert after.attacks[name].auc.value == pytest.approx(before.attacks[name].auc.value, abs=0.01), name
    if before.shadows:
        assert after.flags_true_fpr.low < before.flags_true_fpr.value < after.flags_true_fpr.high
        assert (after.risk and after.risk.mean) == pytest.approx(before.risk and before.risk.mean, abs=0.04)
        assert after.resemblance.resembles == before.resemblance.resembles
        assert after.resemblance.shadow_member_accuracy == pytest.approx(before.resemblance.shadow_member_accuracy)


def test_a_task_suited_to_a_model_gives_a_block_the_signals_that_it_has_among_all():
    subject, _ = made_up(2000, classes=12, shadows=0)
    model, rows = subject.predictions, np.flatnonzero(subject.predictions.labels < 2)
    for task in (Classification.of(subject), *Classification.of(subject).what_ifs()):
        whole, suited, alone = (
            task.signals(model),
            task.suited_to(model).signals(model.take(rows)),
            task.signals(model.take(rows)),
        )
        np.testing.assert_allclose(suited.stats_NS, whole.stats_NS[rows], atol=1e-5)
        np.testing.assert_allclose(suited.wrong_NC, whole.wrong_NC[rows], atol=1e-5)
        assert not np.allclose(alone.wrong_NC, whole.wrong_NC[rows], atol=1e-2)


def test_tied_scores_are_flagged_no_more_often_for_being_rounded(monkeypatch):
    subject, models = made_up()

    def coarse(model):
        return replace(model, outputs_NC=(model.outputs_NC / 3).round().astype(np.float64) * 1.1)

    monkeypatch.setattr(dealing, "_MOST_RECORDS", RECORDS // 3)
    found = scored(replace(subject, predictions=coarse(subject.predictions)), [(coarse(m), s) for m, s in models])
    loss = found.records.attacked.scores["loss"]
    assert len(np.unique(loss.target)) < 30
    assert np.isin(loss.target, loss.held_out_HN).mean() > 0.999
    assert found.findings.flags_true_fpr.low < 0.01


def test_blocks_keep_people_whole_and_share_out_a_rare_class(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 1000)
    subject, _ = made_up(shadows=0, people=3)
    labels = (np.arange(RECORDS) < 27).astype(np.int64)
    subject = replace(subject, predictions=replace(subject.predictions, labels=labels))
    dealt = dealing.deal(subject, Counting.of(subject, NO_WHAT_IF)).blocks
    assert np.array_equal(np.sort(np.concatenate(dealt)), np.arange(RECORDS))
    assert {(len(rows), labels[rows].sum()) for rows in dealt} == {(999, 3), (1002, 3)}
    assert all(set(Counter(rows // 3).values()) == {3} for rows in dealt)


def test_small_classes_stay_together(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 3000)
    subject, _ = made_up(classes=300, shadows=0)
    dealt = dealing.deal(subject, Counting.of_records(subject)).blocks
    assert len(dealt) == 3
    assert sum(len(np.unique(subject.predictions.labels[rows])) for rows in dealt) == 300


def test_the_blocks_that_are_learned_from_have_every_class(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 1000)
    monkeypatch.setattr(dealing, "ENOUGH_TO_LEARN_FROM", 2000)
    subject, _ = made_up(30_000, classes=50, shadows=0)
    dealt = dealing.deal(subject, Counting.of_records(subject))
    assert (len(dealt.blocks), dealt.to_learn_from) == (30, 2)
    assert len(np.unique(subject.predictions.labels[np.concatenate(dealt.blocks[:2])])) == 50


def leaking_in(world, records):
    world._leak = 5.0 * records
    members, names = world.half(), [f"{each}" for each in range(world.labels.max() + 1)]
    subject = Subject(world.model(members), names, world.ids, Membership(members, np.ones_like(members)))
    return subject, list(world.shadows(4))


def test_a_leak_in_classes_that_the_first_block_lacks_is_found_as_well(monkeypatch):
    world = World(6000, classes=30)
    with monkeypatch.context() as patch:
        patch.setattr(dealing, "_MOST_RECORDS", 1000)
        subject, _ = leaking_in(world, np.zeros(6000))
        first = dealing.deal(subject, Counting.of_records(subject)).blocks[0]
        leaks = np.isin(world.labels, np.setdiff1d(np.arange(30), world.labels[first])[:5])
        given = leaking_in(world, leaks)
        in_blocks = scored(*given)
    whole = scored(*given)
    assert in_blocks.findings.default_attack == whole.findings.default_attack == "learned"
    assert in_blocks.findings.flagged == pytest.approx(whole.findings.flagged, rel=0.1)
    assert in_blocks.records.risk[leaks].mean() == pytest.approx(whole.records.risk[leaks].mean(), abs=0.1)


def test_a_leak_in_records_that_the_sample_lacks_still_chooses_the_attack(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 1000)
    monkeypatch.setattr(dealing, "ENOUGH_TO_LEARN_FROM", 1000)
    world = World(6000, classes=2)
    subject, _ = leaking_in(world, np.zeros(6000))
    leaks = np.isin(np.arange(6000), dealing.deal(subject, Counting.of_records(subject)).blocks[-1][:300])
    found = scored(*leaking_in(world, leaks))
    assert found.findings.default_attack != "loss"
    assert found.records.flagged[leaks & found.subject.truth.member].mean() > 0.5
    assert found.records.risk[leaks].mean() > 0.5


def test_the_risk_is_fitted_to_enough_records_for_a_low_rate(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 900)
    monkeypatch.setattr(dealing, "ENOUGH_TO_LEARN_FROM", 900)
    assert scored(*made_up(4500, people=3), ScoreSettings(what_if=False, fpr=0.001)).counted.risk is not None


def test_what_ifs_take_the_first_blocks_that_have_enough_of_each_side(monkeypatch):
    subject, models = made_up(4000, shadows=2)
    whole = scored(subject, models, ScoreSettings()).findings.what_if
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 1000)
    monkeypatch.setattr(dealing, "ENOUGH_TO_LEARN_FROM", 1000)
    monkeypatch.setattr(attacking, "_FEWEST_OF_A_SIDE", 700)
    found = scored(subject, models, ScoreSettings()).findings
    assert found.leading.members + found.leading.non_members == 4000
    assert len(whole) == 2
    for sampled, of_all in zip(found.what_if, whole, strict=True):
        assert sampled.leakage.members + sampled.leakage.non_members == 2000
        assert sampled.leakage.auc.value == pytest.approx(of_all.leakage.auc.value, abs=0.03)


@pytest.mark.parametrize("block", [3000, 1000])
@pytest.mark.parametrize("folds", [2, 5])
def test_partners_are_held_out_together_whatever_the_order_of_the_files(monkeypatch, block, folds):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", block)
    monkeypatch.setattr(sums, "_ROWS_TO_LEARN_FROM", 0)  # As for a large table, where four are held out.
    world = World(3000, classes=2, leak=0)
    subject = Subject(world.model(world.half()), ["0", "1"], world.ids)
    splits = [fold_members(np.arange(3000), 0, shadow, folds, 1) for shadow in range(4 * folds)]
    models = [(world.model(each), each) for each in splits]
    by_fold = [each for fold in range(folds) for each in models[fold::folds]]
    assert scored(subject, by_fold).table() == scored(subject, models).table()


def test_each_shadow_is_read_once_and_a_copy_is_left_out(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 300)
    subject, models = made_up(900)
    tables, reads = ShadowSet.in_memory([predictions.to_table(*each) for each in [*models, models[0]]]), Counter()

    def counted(source):
        reads[source.title] += 1
        return source.read()

    sources = [replace(source, read=partial(counted, source)) for source in tables.tables]
    found = score(subject, Classification.of(subject), ShadowSet(sources), ScoreSettings())
    assert (list(reads.values()), found.findings.shadows) == ([1] * 5, 4)


def test_a_further_record_costs_only_its_scores(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 2000)
    monkeypatch.setattr(dealing, "ENOUGH_TO_LEARN_FROM", 2000)

    def peak(records):
        subject, models = made_up(records)  # Of two classes, whose blocks all have one size.
        tables = ShadowSet.in_memory([predictions.to_table(*each) for each in models]).tables
        run = attacking.Attacking(subject, Counting.of_records(subject), 0.01, InTurn(), "")
        task = Classification.of(subject)
        tracemalloc.start()
        try:
            run.run(task, [], tables)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(6000)  # The first run imports modules.
    # As one block, each record would take 3,000 bytes.
    assert (peak(20_000) - peak(10_000)) / 10_000 < 400


class InTurn(attacking.Crew):
    anywhere = staticmethod(attacking.Crew.within)


def test_rays_tasks_give_the_scores_that_threads_do_even_if_one_is_killed(local_ray, monkeypatch, tmp_path):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 150)
    monkeypatch.setattr(attacking, "_MOST_SHADOWS_FOR_ONE_JOB", 4)
    subject, models = made_up(400, shadows=6)
    first, *others = ShadowSet.in_memory([predictions.to_table(*each) for each in models]).tables
    killed = tmp_path / "killed"

    def die_once():
        if not killed.exists():
            killed.touch()
            os._exit(1)
        return first.read()

    task, fragile = Classification.of(subject), ShadowSet([TableSource("", "", die_once), *others])
    crew = RayCrew(only_here=False)
    on_ray = score(subject, task, fragile, NO_WHAT_IF, crew)
    short = ShadowSet.in_memory([predictions.to_table(models[0][0].take(np.arange(9)), models[0][1][:9])])
    with pytest.raises(AuditError, match=r"^shadow 0 has no row for 391"):
        score(subject, task, short, NO_WHAT_IF, crew)
    assert killed.exists()
    assert on_ray.table() == scored(subject, models).table()


def test_a_table_that_no_worker_has_room_for_is_read_on_the_drivers_node(local_ray):
    def parts():
        import ray

        return "read", ray.get_runtime_context().get_assigned_resources()

    ((_, reserved),) = RayCrew(only_here=False).shelve(parts, [()], 2, memory=10**6)
    assert reserved() == {"CPU": 1, "memory": 10**6}
    ((read, reserved),) = RayCrew(only_here=False).shelve(parts, [()], 2, memory=10**15)
    assert (read(), reserved()) == ("read", {})


def test_a_full_disk_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_RECORDS", 150)
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "w+b", buffering=0))
    with pytest.raises(AuditError, match=r"No space left on device\. Set TMPDIR"):
        scored(*made_up(400))
