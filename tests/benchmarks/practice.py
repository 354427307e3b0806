"""How often `check`, with its default settings, is wrong on the set-ups that real teams have.

    python -m tests.benchmarks.practice DATA KEPT [DRAW ...] [--stand-ins]

DATA holds adult/ and hospital/. KEPT is a folder for the store and the summaries, so a run that is cut short resumes.
A DRAW picks the records and the models' seeds. The gate's thresholds were chosen on draws 0 and 1, so the default is 2.
--stand-ins runs only the set-ups with no test file, or with one from a later period.
"""

import json
import logging
import sys
from collections import Counter, defaultdict
from pathlib import Path

import shadowgraph
from shadowgraph.cluster import session
from shadowgraph.verdict.gate import GateSettings, judge_gate
from shadowgraph.verdict.summary import RunSummary
from tests.benchmarks.practice_models import LEARNERS, TESTED, set_ups

CEILINGS = (0.03, 0.05, 0.1, 0.2)
STAND_INS = 10
"""How many shadows stand in: the fewest that any table gets by default, and so the weakest attack."""
SOUND = 0.5
"""A model is sound at a ceiling if its true leak is under this share of it."""


def audited(kept, title, model, audit, learner):
    path = Path(kept, "audits", f"{title}.json")
    if not path.exists():
        columns = [*audit.train.filter(regex=r"^x\d"), "label", *audit.options.values(), *audit.unused]
        given = audit.train[columns], None if audit.test is None else audit.test[columns], "label"
        options = audit.options | {"recipe": audit.recipe and audit.recipe(learner), "release": "answers"}
        options["shadows"] = STAND_INS if audit.needs_stand_ins else None
        done = shadowgraph.check(model, *given, what_if=False, store=f"{kept}/store", name=title, **options)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(done.summary))
    return RunSummary.from_dict(json.loads(path.read_text()))


def true_leak(run):
    """Over everyone, or in the worst class."""
    return max(run.leading.at(run.fpr).figure.value, *(each.tpr.found.value for each in run.class_exposure))


def audits(data, kept, draw, only_stand_ins):
    for dataset in ("adult", "hospital"):
        for name, set_up in set_ups(data, dataset, draw):
            ways = set_up.right | set_up.wrong
            ways = {way: audit for way, audit in ways.items() if audit.needs_stand_ins or not only_stand_ins}
            for learner in LEARNERS if ways else ():
                title, model = f"{draw} {dataset}, {name}, {learner}", set_up.fitted(learner, draw)
                leak = true_leak(audited(kept, title, model, set_up.truly, learner))
                for way, audit in ways.items():
                    run = audited(kept, f"{title}, {way}", model, audit, learner)
                    judged = {each: judge_gate(GateSettings(max_tpr=each), run).outcome for each in CEILINGS}
                    print(
                        f"{title}, {way}: truly {leak:.1%}, found {true_leak(run):.1%}:", *judged.values(), flush=True
                    )
                    is_enough = way in set_up.right and (audit.needs_stand_ins or len(audit.test) == TESTED)
                    yield f"{name}, {way}", is_enough, leak, judged


def main():
    data, kept, *draws = (each for each in sys.argv[1:] if each != "--stand-ins")
    found = (each for draw in draws or [2] for each in audits(data, kept, int(draw), "--stand-ins" in sys.argv))
    logging.getLogger("shadowgraph").setLevel(logging.ERROR)
    rows, with_enough = defaultdict(Counter), defaultdict(Counter)
    with session.connect():
        for name, is_enough, leak, judged in found:
            for ceiling, outcome in judged.items():
                kind = "leaking" if leak > ceiling else "sound" if leak < SOUND * ceiling else "near"
                rows[name][kind, outcome] += 1
                with_enough[ceiling][outcome] += is_enough and kind == "sound"
    outcomes = "crossed", "undecided", "passed"
    print(f"\nAt ceilings of {CEILINGS}, {' / '.join(outcomes)}:\n{'':56}{'leaking':>14}{'sound':>14}")
    for name, row in (rows | {"all": sum(rows.values(), Counter())}).items():
        print(
            f"{name:55}", *(f"{' / '.join(str(row[kind, o]) for o in outcomes):>13}" for kind in ("leaking", "sound"))
        )
    for ceiling, row in with_enough.items():
        print(f"Sound at {ceiling:.0%}, rightly audited with enough records: {row['passed']} of {row.total()} pass")


if __name__ == "__main__":
    main()
