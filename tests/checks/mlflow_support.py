"""Saves models as MLflow does, without its slow search for their requirements."""

import importlib
import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def flavour(name):
    return importlib.import_module(f"mlflow.{name}")


def signature_of(inputs):
    return flavour("models").infer_signature(inputs)


def in_mlflow(name, model, path="logged", **how):
    flavour(name).save_model(model, path, pip_requirements=["numpy"], **how)
    return path
