"""A whole audit on embedded data, against a practice target in this process."""

from pathlib import Path

from sklearn.ensemble import RandomForestClassifier

from shadowgraph.audits.audit import audit
from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.preparation import InMemory
from shadowgraph.audits.results import Run
from shadowgraph.audits.run_files import JUDGE, MATCHES, PREDICTIONS, SUBMISSION, check_run_folder
from shadowgraph.data.formats.datasets import FLIPPED_SHARE, NOISY_DIGITS
from shadowgraph.data.references.ingest import ingest
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.training import TrainingSettings, specify_training
from shadowgraph.practice.model import train_practice_model
from shadowgraph.practice.server import PracticeTarget, serving
from shadowgraph.practice.settings import ServerSettings
from shadowgraph.progress import log
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.scratch import temporary_folder
from shadowgraph.storage.store import Store

NOTE = (
    f"This is the demo. The data is scikit-learn's handwritten digits, with {FLIPPED_SHARE:.0%} of the labels "
    "deliberately flipped so that there is something to find: a model can learn those only by remembering them."
)
# Not a network: importing torch in three processes would take longer than all the training.
_RECIPE = LiveRecipe(RandomForestClassifier(80, min_samples_leaf=2))
_TRAINING = TrainingSettings(recipe="a random forest")
_SERVER = ServerSettings(rate=1000, submission_ids=100)
# Starting another process would take longer than its share of this work.
_SCRAPE = {"records": 1000, "actors": 1}


def run_demo(out: Store) -> Run:
    log.info(NOTE)
    check_run_folder(out, [], [PREDICTIONS, MATCHES, SUBMISSION, JUDGE])
    with temporary_folder() as scratch:
        store, reference = open_store(scratch), ReferenceSettings(dataset=NOISY_DIGITS)
        model = train_practice_model(store, specify_training(ingest(store, reference), _TRAINING, _RECIPE))
        split = Path(scratch, "split.parquet")
        split.write_bytes(parquet.to_bytes(model.split_table()))
        with serving(PracticeTarget(model, _SERVER).app()) as address:
            config = {
                "store": scratch,
                "note": NOTE,
                "reference": reference,
                "target": {"url": f"{address}/api/demo/prediction", "rate": _SERVER.rate, **_SCRAPE},
                "shadows": {**_TRAINING.model_dump(), "count": 4},
                "score": {"truth": str(split)},
                "submission": {"ids": _SERVER.submission_ids, "post_to": f"{address}/api/demo/submission"},
            }
            run, _ = audit(AuditConfig.model_validate(config), copy_to=out, given=InMemory(recipe=_RECIPE))
    return run
