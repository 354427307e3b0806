"""How often a comparison of two runs sees a rise, among real models of the demo's digits."""

import itertools
from dataclasses import replace

import numpy as np

import shadowgraph
from shadowgraph.data.formats.datasets import noisy_digits
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.engine.hardware import dedicate_process
from shadowgraph.models.engine.learner import Job
from shadowgraph.models.recipes import two_layer
from shadowgraph.shadows import splits
from shadowgraph.verdict.change import compare
from shadowgraph.verdict.summary import RunSummary

EPOCHS, RETRAINED, LONGER = 60, 10, 4


def main():
    dedicate_process(1)
    digits, rng = noisy_digits(), np.random.default_rng(0)
    pixels, groups = digits.inputs.as_array((8, 8, 1)), np.arange(len(digits))

    def table(epochs, members):
        engine = Engine(replace(two_layer.recipe, epochs=epochs), pixels, digits.labels, 10)
        (trained,) = engine.train([Job("model", members, int(rng.integers(2**31)))])
        return {"label": digits.labels, "logits": trained.outputs_NC, "member": members}

    shadows = [table(EPOCHS, splits.shadow_members(groups, 0, shadow)) for shadow in range(4)]
    counts = {EPOCHS: RETRAINED, EPOCHS * 3 // 2: LONGER, EPOCHS * 2: LONGER}
    targets = {e: [table(e, rng.random(len(digits)) < 0.5) for _ in range(count)] for e, count in counts.items()}
    for known in (True, False):

        def summary(target, known=known):
            given = {name: column for name, column in target.items() if known or name != "member"}
            return RunSummary.from_dict(shadowgraph.score(given, shadows, what_if=False).summary)

        runs = {epochs: list(map(summary, each)) for epochs, each in targets.items()}
        for epochs, later in runs.items():
            pairs = [(a, b) for a, b in itertools.product(runs[EPOCHS], later) if a is not b]
            changes = [compare(*pair) for pair in pairs]
            rises = sum(change.outcome == "rose" for change in changes)
            first = [change.differences[0] for change in changes]
            rise, noise = np.mean([(each.rise, each.noise) for each in first], axis=0)
            case = f"{'With' if known else 'Without'} the truth, {EPOCHS} then {epochs} epochs"
            unsure = sum(run.verdict.level == "inconclusive" for run in later)
            print(f"{case}: {rises} of {len(pairs)} rose, and {unsure} of {len(later)} models were inconclusive.")
            print(f"  {first[0].figure}: {rise:+.3f}, noise {noise:.3f}")


if __name__ == "__main__":
    main()
