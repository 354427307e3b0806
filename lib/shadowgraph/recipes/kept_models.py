"""One model with its weights, trained in this process and kept in the store. Shadows keep only their outputs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.torch

from shadowgraph.progress import duration, log
from shadowgraph.recipes.kept_checkpoints import KeptCheckpoints
from shadowgraph.recipes.plan import TrainingPlan
from shadowgraph.records import Examples, Flags, Floats
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Artifact, Key
from shadowgraph.storage.store import Store
from shadowgraph.training.learner import Job

WEIGHTS = "weights.safetensors"
_OUTPUTS = "outputs.parquet"


@dataclass(frozen=True)
class KeptModel:
    artifact: Artifact
    logits_NC: Floats
    members: Flags


def train_once(store: Store, key: Key, plan: TrainingPlan, examples: Examples, job: Job) -> KeptModel:
    artifact = artifacts.find(store, key.folder)
    if artifact is None:
        log.info("%s trains on %s records.", job.name, f"{job.members.sum():,}")
        checkpoints = KeptCheckpoints(store, lambda _: key, 60 * plan.settings.checkpoint_minutes)
        engine = plan.engine(examples)
        (trained,) = engine.train([job], checkpoints)
        with np.errstate(divide="ignore"):
            logits_NC = trained.outputs_NC if trained.kind == "logits" else np.log(trained.outputs_NC)
        outputs = pa.table({"member": job.members, "logits": parquet.matrix_column(logits_NC)})
        weights = {name: tensor.cpu().contiguous().clone() for name, tensor in trained.weights.items()}
        files = {_OUTPUTS: parquet.to_bytes(outputs), WEIGHTS: safetensors.torch.save(weights)}
        facts = {"seconds": trained.seconds, "device": engine.description}
        artifact = artifacts.commit(store, key.folder, files, key.payload, facts)
        checkpoints.discard(job)
        log.info("%s trained in %s.", job.name, duration(trained.seconds))

    outputs = parquet.from_bytes(artifact.read(_OUTPUTS), _OUTPUTS)
    return KeptModel(artifact, parquet.column_matrix(outputs["logits"]), outputs["member"].to_numpy())
