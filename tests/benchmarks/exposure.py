"""Risk, groups and people, on Adult and on real CIFAR-100 outputs.

    python -m tests.benchmarks.exposure DATA [risk groups people]

DATA holds adult/ and outputs/.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import shadowgraph
from shadowgraph.cluster import session
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.subject import Subject
from shadowgraph.records import Predictions
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.scoring.by_group import by_group
from tests.benchmarks.check_models import fitted, split

RANDOM_RUNS = 100


def check(data, learner, store):
    train, test = split(data, "adult", 0)
    return shadowgraph.check(
        fitted("adult", learner, train, 0), train, test, "income", what_if=False, release="answers", store=store
    )


def risk(data, store):
    results = {f"Adult, {learner}": check(data, learner, store) for learner in ("forest", "LightGBM")}
    outputs = Path(data, "outputs")
    results["CIFAR-100"] = shadowgraph.score(outputs / "target.parquet", outputs / "shadows", what_if=False)
    for title, result in results.items():
        tenths = np.array([(each["risk"], each["flagged"]["value"]) for each in result.summary["risk"]["tenths"]])
        print(
            f"{title}, {result.summary['shadows']} shadows: the riskiest tenth has risk {tenths[0, 0]:.1%}, and "
            f"{tenths[0, 1]:.1%} is flagged. The largest gap in any tenth is {np.ptp(tenths, axis=1).max():.1%}."
        )


def groups(data, store):
    table, rng = check(data, "forest", store).table.to_pandas(), np.random.default_rng(0)
    count, members = len(table), table.id.str.startswith("train/").to_numpy()
    known = KnownScores("true_membership", members, {"default": table.score.to_numpy()}, np.arange(count))
    subject = Subject(
        Predictions(list(table.id), table.label.to_numpy(), np.zeros((count, 2)), "logits"), ["0", "1"], []
    )

    labels = {"label": table.label.to_numpy().astype(str).astype(object)}

    def claims(columns):
        """A pair with the label does differ, because the label does."""
        traits = Traits(None, {name: values.astype(str).astype(object) for name, values in columns.items()})
        found = by_group(replace(subject, traits=traits), labels, known, "default", 0.01)
        return [each for each in found if each.differs and "label" not in each.column]

    false = sum(
        bool(claims({"a": rng.integers(0, 5, count), "b": rng.integers(0, 12, count)})) for _ in range(RANDOM_RUNS)
    )
    print(f"Random groups: a difference was claimed in {false} of {RANDOM_RUNS} runs.")
    for each in claims({"planted": rng.random(count) < 0.03 + 0.04 * table.risk}):
        print(f"{each}: {each.members} members, {each.differs} exposed, TPR {each.tpr.value:.1%}.")


def people(data, store):
    train, test = split(data, "adult", 0)
    train, test = train[:7998], test[:1998]
    model = fitted("adult", "forest", train, 0)
    tables = train.assign(who=np.arange(len(train)) // 3), test.assign(who=-1 - np.arange(len(test)) // 3)
    for title, person in (("Rows", None), ("People", "who")):
        found = shadowgraph.check(
            model, *tables, "income", person=person, what_if=False, release="answers", store=store
        ).summary
        auc, tpr = found["headline"]["auc"], found["headline"]["tpr"]
        print(
            f"{title}: AUC {auc['value']:.3f}, TPR {tpr['value']:.1%} ({tpr['low']:.1%} to {tpr['high']:.1%}), "
            f"false flags {found['flags_true_fpr']['value']:.2%}."
        )


def main():
    with session.connect(), tempfile.TemporaryDirectory() as store:
        for part in (risk, groups, people):
            if part.__name__ in (sys.argv[2:] or [part.__name__]):
                part(sys.argv[1], store)


if __name__ == "__main__":
    main()
