"""The settings of a run as a whole, which are a config's top-level keys."""

from typing import Literal

from pydantic import NonNegativeFloat

from shadowgraph.settings import Settings, option
from shadowgraph.storage.locations import DEFAULT_STORE, STORE_PATIENCE_MINUTES


class RunSettings(Settings):
    release: Literal["file", "answers"] | None = option(
        None, "What others will get of the model. Default: its file, if the audit has that, and else its answers."
    )
    store: str = option(DEFAULT_STORE, "Where finished work is kept for reuse: a folder, or s3://.", "URI")
    store_patience_minutes: NonNegativeFloat = option(STORE_PATIENCE_MINUTES, "How long to wait out an S3 outage.")
    name: str | None = option(
        None, "Runs of one name are compared with each other. Default: the target's address or file.", min_length=1
    )
    log_to_mlflow: bool = option(False, "Log the summary and the report to the model's MLflow run, as summary-only.")
    note: str | None = option(None, "A sentence to show in the report.")
    owner: str | None = option(None, "Who owns the model, for the report's first page.")
    auditor: str | None = option(None, "Who ran the audit, for the same page.")
    purpose: str | None = option(None, "Why it was run, for the same page.")


class SweepSettings(Settings):
    scorer: str | None = option(
        None, "A scikit-learn scorer to compare models by. Default: one that suits the labels.", "NAME", min_length=1
    )
    strip: bool = option(True, "Take what prediction doesn't need out of a file that is to be released.")
    audit_all: bool = option(False, "Audit every candidate in full, even one that can't be recommended.")
