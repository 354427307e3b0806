"""The walk-through from a registry to a model that passes, and its notebook. They use real stays if they can."""

import json

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

from tests.support import REAL_DATA, ROOT, read_summary
from tests.test_docs import follow

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def made_up_stays(count=30_000):
    rng = np.random.default_rng(0)
    patient, later = rng.integers(0, count, count), np.arange(count) / count
    means = {"time_in_hospital": 4, "num_lab_procedures": 43, "num_medications": 16, "number_diagnoses": 5 + 4 * later}
    means |= {"number_inpatient": 0.7, "number_emergency": 0.2, "number_outpatient": 0.4}
    stays = pd.DataFrame({name: rng.poisson(mean, count) for name, mean in means.items()})
    risk = stays.number_inpatient + 0.2 * stays.time_in_hospital + rng.logistic(size=count)
    return stays.assign(
        encounter_id=np.arange(count),
        patient_nbr=patient,
        age=[f"[{each % 9}0-{each % 9 + 1}0)" for each in patient],
        gender=np.where(patient % 2, "Female", "Male"),
        discharge_disposition_id=rng.geometric(0.4, count),
        diag_1=[f"V{each}" for each in rng.geometric(0.03, count)],
        insulin=rng.choice(["No", "Up", "Down", "Steady"], count),
        readmitted=np.where(risk > risk.quantile(0.89), "<30", "NO"),
    )


@pytest.fixture
def folder(tmp_path):
    real = REAL_DATA / "hospital/stays.csv.gz"
    (pd.read_csv(real) if real.exists() else made_up_stays()).to_csv(tmp_path / "diabetic_data.csv", index=False)
    return tmp_path


def assert_that_it_was_fixed(folder):
    runs = [read_summary(folder / each) for each in ("results", "sweep/recommended", "passed")]
    assert [each["gate"]["outcome"] for each in runs] == ["crossed", "passed", "passed"]
    assert all(each["release"] == "file" and each["people"] and each["stand_ins"] for each in runs)
    swept = json.loads((folder / "sweep/sweep.json").read_text())
    chosen = next(each for each in swept["candidates"] if each["settings"] == swept["recommended"])
    assert swept["quality_name"] == "average precision"
    assert chosen["test_score"] > 0.9 * swept["candidates"][0]["test_score"]
    assert (folder / "sweep" / swept["model"] / "MLmodel").exists()


def test_the_walk_through(folder):
    follow("fix-a-model.md", folder)
    assert_that_it_was_fixed(folder)


def test_the_notebook(folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    notebook = nbformat.read(ROOT / "docs/fix-a-model.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(folder))
    assert_that_it_was_fixed(folder)
    shown = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert sum("Membership audit of" in each for each in shown) == 3
