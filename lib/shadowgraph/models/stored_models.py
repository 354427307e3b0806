"""One model with its weights, trained in this process and kept in the store. Shadows keep only their outputs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy

from shadowgraph.data.examples import Examples
from shadowgraph.models.jobs import Job, State
from shadowgraph.models.stored_checkpoints import StoredCheckpoints
from shadowgraph.models.training import TrainingSpec
from shadowgraph.progress import duration, log
from shadowgraph.provenance.dependencies import add_to_note, current_key
from shadowgraph.provenance.file_reads import Watch
from shadowgraph.records import Flags, Floats
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Artifact, Key
from shadowgraph.storage.store import Store

WEIGHTS = "weights.safetensors"
_OUTPUTS = "outputs.parquet"


@dataclass(frozen=True)
class StoredModel:
    artifact: Artifact
    logits_NC: Floats
    members: Flags


def train_once(store: Store, key: Key, spec: TrainingSpec, examples: Examples, job: Job) -> StoredModel:
    key = current_key(store, key, spec.files)
    spec, artifact = spec.under(key), artifacts.find(store, key.folder)
    if artifact is None:
        log.info("%s trains on %s records.", job.name, f"{job.members.sum():,}")
        checkpoints = StoredCheckpoints(store, lambda _: key, 60 * spec.settings.checkpoint_minutes)
        watch = Watch(spec.source.modules())
        with watch.active():
            trainer = spec.trainer(examples)
            (trained,) = trainer.train([job], checkpoints)
        add_to_note(store, key, spec.read_in_training(watch))
        with np.errstate(divide="ignore"):
            logits_NC = trained.outputs_NC if trained.kind == "logits" else np.log(trained.outputs_NC)
        outputs = pa.table({"member": job.members, "logits": parquet.matrix_column(logits_NC)})
        files = {_OUTPUTS: parquet.to_bytes(outputs), WEIGHTS: _to_bytes(trained.weights)}
        facts = {"seconds": trained.seconds, "device": trainer.description}
        artifact = artifacts.commit(store, key.folder, files, key.payload, facts)
        checkpoints.discard(job)
        log.info("%s trained in %s.", job.name, duration(trained.seconds))

    outputs = parquet.from_bytes(artifact.read(_OUTPUTS), _OUTPUTS)
    return StoredModel(artifact, parquet.column_matrix(outputs["logits"]), outputs["member"].to_numpy())


def _to_bytes(weights: State) -> bytes:
    if not weights:  # An estimator has none, and so need not wait for torch to be imported.
        return safetensors.numpy.save({})
    from safetensors.torch import save

    return save({name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()})
