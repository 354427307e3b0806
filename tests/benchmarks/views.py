"""What further views add, on a narrow `small-resnet` that trains with flips and shifts.

    python -m tests.benchmarks.views CIFAR100_FOLDER

It takes 8,000 images at 16x16, trains 4 shadows and a target on halves, and asks each about 8 views.
"""

import sys

import numpy as np

import shadowgraph
from shadowgraph.data.outputs import predictions, views
from shadowgraph.data.references.pipeline import read_dataset
from shadowgraph.models.engine import hardware
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.jobs import Job
from shadowgraph.models.networks.viewing import ViewingEngine
from shadowgraph.models.recipes import small_resnet
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.records import Predictions
from shadowgraph.shadows import splits

RECORDS = 8000


def main():
    hardware.dedicate_process(1)
    examples = read_dataset(sys.argv[1]).examples.take(np.arange(RECORDS))
    engine = Engine(small_resnet.recipe(width=16), examples.inputs.as_array((16, 16, 3)), examples.labels, 100)
    jobs = [Job(f"model {n}", splits.shadow_members(np.arange(RECORDS), 0, n), n) for n in range(5)]
    trained = list(ViewingEngine(engine, TrainingSettings(recipe="small-resnet", views=8)).train(jobs))
    models = [Predictions(examples.ids, examples.labels, each.outputs_NC, "logits", each.detail) for each in trained]
    for count in (1, 2, 4, 8):
        *shadows, target = (
            predictions.to_table(views.with_at_most(model, count), each.job.members)
            for model, each in zip(models, trained, strict=True)
        )
        summary = shadowgraph.score(target, shadows, what_if=False).summary
        auc, tpr = summary["headline"]["auc"], summary["headline"]["tpr"]
        print(f"{count} views: AUC {auc['value']:.3f}, TPR {tpr['value']:.1%} ({tpr['low']:.1%} to {tpr['high']:.1%})")
    print(f"The target is right on {summary['quality']['members']:.1%} and {summary['quality']['non_members']:.1%}.")


if __name__ == "__main__":
    main()
