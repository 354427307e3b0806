"""Logs an audit's summary and report to the MLflow run that made the model. No table of records goes there."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.results import Run
from shadowgraph.audits.run_files import MARKDOWN, REPORT, SUMMARY
from shadowgraph.errors import InputError
from shadowgraph.models.trained.mlflow_models import MlflowModel
from shadowgraph.models.trained.mlflow_registry import reaching_mlflow
from shadowgraph.progress import log
from shadowgraph.provenance.source import LiveRecipe

_PREFIX = "shadowgraph"


@dataclass(frozen=True)
class MlflowRun:
    id: str

    @classmethod
    def of(cls, config: AuditConfig, recipe: LiveRecipe | None) -> Self:
        """Finds out before the audit, and not after it, that the run is there."""
        config.target.note_recipe(config.shadows, recipe)
        if not isinstance(model := config.target.trained_model(), MlflowModel):
            raise InputError("--log-to-mlflow is for an MLflow model's folder or URI, which this is not.")
        if not (run_id := model.folder.run_id):
            raise InputError(f"{model.folder.location} was not logged by an MLflow run. Leave --log-to-mlflow out.")
        with reaching_mlflow(f"find run {run_id}") as mlflow:
            if mlflow.MlflowClient().get_run(run_id).info.lifecycle_stage != "active":
                raise InputError(f"MLflow run {run_id} was deleted. Restore it, or leave --log-to-mlflow out.")
        return cls(run_id)

    def log(self, run: Run) -> None:
        """Each audit keeps a folder of its own. The tags are the latest one's, so no earlier pass stays on show."""
        summary, leading = run.summary, run.summary.leading
        figures = {"auc": leading.auc, "tpr": leading.at(summary.fpr).figure} if leading else {}
        metrics = {name: each.value for name, each in figures.items() if each} | {"fpr": summary.fpr}
        gate = summary.gate.outcome if summary.gate else "none"
        tags = {"verdict": summary.verdict.level, "gate": gate, "run_id": summary.run_id}
        with reaching_mlflow(f"log to run {self.id}") as mlflow, tempfile.TemporaryDirectory() as folder:
            client = mlflow.MlflowClient()
            for name in (SUMMARY, MARKDOWN, REPORT):
                Path(folder, name).write_bytes(run.files[name])
            client.log_artifacts(self.id, folder, f"{_PREFIX}/{summary.run_id}")
            for name, value in metrics.items():
                client.log_metric(self.id, f"{_PREFIX}.{name}", value, synchronous=True)
            for name, text in tags.items():
                client.set_tag(self.id, f"{_PREFIX}.{name}", text, synchronous=True)
        log.info("Logged the summary and the report to MLflow run %s.", self.id)
