"""How often the gate passes a model that leaks, and how often it stops a sound one.

    python -m tests.benchmarks.gate DATA KEPT [DRAW]

DATA holds adult/, cifar100/ and mnist/. KEPT is a folder for the models' outputs and the audits' summaries, so a run
that is cut short resumes. DRAW picks the targets, their records and their wrong shadows. The gate's thresholds were
chosen on draws 0 and 1, so the default is 2.
"""

import json
import sys
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shadowgraph.audits.results import summarise
from shadowgraph.data.formats.in_memory import as_table
from shadowgraph.data.subject import Subject
from shadowgraph.scoring.score import score
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.tasks import TASKS
from shadowgraph.verdict.gate import GateSettings, judge_gate
from shadowgraph.verdict.summary import RunContext, RunSummary
from tests.benchmarks.gate_models import RECIPES, RECORDS, outputs

CEILINGS = (0.03, 0.05, 0.1, 0.2)
PROPER_SHADOWS, SMALL_TRAINING, SOUND_TPR = 16, 3000, 0.02


@dataclass(frozen=True)
class Case:
    shadows: str
    """right, few, wrong, small (trained on far fewer records than the target), dead or none."""
    recipe: str
    count: int
    records: int
    truth: bool = True
    sample: int = 0


def cases(dataset, recipe, rng):
    others = [other for other in RECIPES[dataset] if other != recipe]
    yield Case("right", recipe, PROPER_SHADOWS, RECORDS)
    yield from (Case("right", recipe, count, records) for count, records in ((4, RECORDS), (8, 300), (4, 1000)))
    yield from (Case("right", recipe, count, 3000, sample=sample) for sample in range(2) for count in (4, 8))
    yield Case("right", recipe, 4, 3000, truth=False)
    yield Case("few", recipe, 2, RECORDS)
    yield from (Case("wrong", other, 4, records) for other in others for records in (3000, RECORDS))
    yield Case("wrong", str(rng.choice(others)), 4, 1000)
    yield from (Case("wrong", other, 4, 3000, truth=False) for other in rng.permutation(others)[:2].tolist())
    yield Case("small", recipe, 8, SMALL_TRAINING)
    yield from (Case("dead", "dead", 4, records, truth) for records, truth in ((3000, True), (1000, False)))
    yield from (Case("none", recipe, 0, records) for records in (300, 3000, RECORDS))


def audit(data, kept, dataset, recipe, draw, case):
    path = Path(kept, "audits", f"{dataset} {recipe} {draw} {' '.join(map(str, vars(case).values()))}.json")
    if not path.exists():
        target = outputs(data, kept, dataset, recipe, 100 + 2 * draw)
        size = SMALL_TRAINING if case.shadows == "small" else RECORDS
        rows = np.random.default_rng([draw, case.sample, case.records]).permutation(size)[: case.records]
        shadows = [outputs(data, kept, dataset, case.recipe, number, size) for number in range(case.count)]
        own, *others = (as_table({k: v[rows] for k, v in each.items()}, "table") for each in (target, *shadows))
        kind = TASKS["classification"]
        table = kind.read(own, "target", None)
        subject = Subject(
            table.predictions, table.class_names, table.predictions.ids, (case.truth and table.membership) or None
        )
        scored = score(subject, kind.of(subject), ShadowSet.in_memory(others), ScoreSettings(what_if=False))
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(summarise(scored, RunContext(target=recipe), None).to_json())
    return RunSummary.from_dict(json.loads(path.read_bytes()))


def audits(data, kept, draw):
    """Each audit, with the TPR that proper shadows find in its target on all the records."""
    for dataset, recipes in RECIPES.items():
        for recipe in recipes:
            rng = np.random.default_rng([draw, zlib.crc32(recipe.encode())])
            runs = [(case, audit(data, kept, dataset, recipe, draw, case)) for case in cases(dataset, recipe, rng)]
            leak = runs[0][1].leading.at(0.01).figure.value
            print(f"{dataset}, {recipe}: {leak:.1%} at 1% FPR", flush=True)
            yield from ((f"{dataset}, {recipe}", leak, case, run) for case, run in runs)


def main():
    data, kept, draw = sys.argv[1], sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 2
    outcomes, sound, count = defaultdict(lambda: defaultdict(int)), [], 0
    for name, leak, case, run in audits(data, kept, draw):
        count += 1
        judged = {ceiling: judge_gate(GateSettings(max_tpr=ceiling), run).outcome for ceiling in CEILINGS}
        row = outcomes[f"{case.shadows}{'' if case.truth else ', no truth'}"]
        row["audits"] += 1
        for ceiling in (ceiling for ceiling in CEILINGS if leak > ceiling):
            row[judged[ceiling]] += 1
            if judged[ceiling] == "passed":
                print(f"  A false pass at {ceiling:.0%}: {name}, {case}")
        row["none_found"] += run.verdict.level == "none_found" and leak > 0.05
        if leak <= SOUND_TPR and (case.shadows, case.records, case.truth) == ("right", 3000, True):
            sound.append(judged[0.05] == "passed")

    columns = ("audits", "crossed", "undecided", "passed", "none_found")
    print(f"\n{count} audits. The gate's outcomes are for each ceiling of {CEILINGS} that the true leak is over.")
    print(f"{'shadows':18}", *(f"{column:>10}" for column in columns))
    for name, row in outcomes.items():
        print(f"{name:18}", *(f"{row[column]:10}" for column in columns))
    print(f"Sound models with about 1,500 non-members and right shadows passed 5%: {sum(sound)} of {len(sound)}")


if __name__ == "__main__":
    main()
