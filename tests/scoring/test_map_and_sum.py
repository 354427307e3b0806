import itertools
import tracemalloc
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from shadowgraph.attacks import published, sums, table
from shadowgraph.attacks.adapters import alone
from shadowgraph.attacks.sums import Shadow, ShadowSignals
from shadowgraph.cluster.scoring import RayCrew
from shadowgraph.data.outputs import predictions
from shadowgraph.data.subject import Subject
from shadowgraph.parallel import on_threads
from shadowgraph.scoring.aligning import read_aligned
from shadowgraph.scoring.blocks import Block
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.one_block import Variant, observe
from shadowgraph.scoring.score import score
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.scoring.shadow_sums import gather
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.shadows.splits import fold_members
from shadowgraph.tasks.classification import Classification
from tests.support import World, read_summary


def made_up(records, count):
    world = World(records, classes=8)
    subject = Subject(world.model(world.half()), list("01234567"), world.ids)
    shadows = list(world.shadows(count))
    return (
        subject,
        Classification.of(subject),
        shadows,
        ShadowSet.in_memory([predictions.to_table(*s) for s in shadows]),
    )


def observed(subject, tasks, sources, digest, starmap):
    block = Block.of(subject, Counting.of_records(subject))
    readers = [partial(read_aligned, subject, tasks[0], digest, each) for each in sources]
    gathered = gather(tasks, readers, len(block.target), starmap)
    return [observe(block, gathered, Variant(task, is_what_if=False)) for task in tasks]


def test_each_shadow_is_read_once_for_all_what_ifs_and_the_batches_sum_to_the_whole():
    subject, task, shadows, tables = made_up(100, 70)
    reads = Counter()

    def counted(source):
        reads[source.title] += 1
        return source.read()

    sources = [replace(source, read=partial(counted, source)) for source in tables.tables]
    tasks = [task, *task.what_ifs()]
    variants = observed(subject, tasks, sources, "", itertools.starmap)
    assert (len(variants), len(reads), set(reads.values())) == (4, 70, {1})
    for each, seen in zip(tasks, variants, strict=True):
        whole = ShadowSignals.of([Shadow(each.signals(model), members) for model, members in shadows]).sums
        np.testing.assert_allclose(
            published.lira_online(seen.target, seen.sums), published.lira_online(seen.target, whole)
        )


def test_memory_does_not_grow_with_the_number_of_shadows():
    def peak(count):
        subject, task, _, tables = made_up(1000, count)
        tracemalloc.start()
        observed(subject, [task], tables.tables, "", itertools.starmap)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(256) < 1.1 * peak(64)


def test_rays_tasks_give_the_scores_that_threads_do_even_if_one_is_killed(local_ray, tmp_path):
    subject, task, _, tables = made_up(300, 6)
    first, killed = tables.tables[0], tmp_path / "killed"

    def die_once():
        import os

        if not killed.exists():
            killed.touch()
            os._exit(1)
        return first.read()

    settings, fragile = ScoreSettings(what_if=False), ShadowSet([TableSource("", "", die_once), *tables.tables[1:]])
    on_ray = score(subject, task, fragile, settings, RayCrew(only_here=False))
    assert killed.exists()
    assert on_ray.table() == score(subject, task, tables, settings).table()


def test_a_new_attack_needs_only_its_line_in_the_table(cli, monkeypatch, tmp_path):
    for number in range(12):
        attack = table.Attack(f"new_{number}", f"Newcomer {number}", (), alone(published.loss))
        monkeypatch.setitem(table.ATTACKS, attack.name, attack)
    World(200).write(tmp_path, shadows=2)
    assert cli("score", "target.parquet", "--shadows", "shadows", "--out", "out", "--no-what-if").code == 0
    assert "new_0" in read_summary("out")["attacks"]
    assert "Newcomer 0" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(("folds", "left_out"), [(5, 1), (5, 4), (8, 2)])
def test_few_held_out_folds_give_no_split_away_by_the_number_of_references(monkeypatch, folds, left_out):
    monkeypatch.setattr(sums, "_ROWS_TO_LEARN_FROM", 0)  # As for a large table, where four would be held out.
    subject, *_ = made_up(2000, 0)
    splits = [fold_members(np.arange(2000), 0, shadow, folds, left_out) for shadow in range(2 * folds)]
    answers = (replace(subject.predictions, outputs_NC=subject.predictions.outputs_NC + n + 1) for n in range(16))
    tables = [predictions.to_table(model, members) for model, members in zip(answers, splits, strict=False)]
    seen = observed(subject, [Classification.of(subject)], ShadowSet.in_memory(tables).tables, None, on_threads)
    for _, references in seen[0].held_out.folds:
        assert np.ptp(references.inside.count) == np.ptp(references.outside.count) == 0
