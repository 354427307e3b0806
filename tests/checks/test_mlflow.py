"""Models from a real MLflow, whose registry is a database on disk."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import yaml
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer

import shadowgraph
from shadowgraph import InputError
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.files import inspect_file
from shadowgraph.models.trained.loading import from_location
from shadowgraph.models.trained.model import Loading
from tests.checks.mlflow_support import flavour, in_mlflow, signature_of
from tests.checks.support import FEATURES, NUMBERS, people, pipeline, write_files

TRAIN, TEST = (part.fillna(40.0) for part in people(400))
BOTH = pd.concat([TRAIN, TEST])
QUIETLY = {"pip_requirements": ["numpy"], "skops_trusted_types": ["numpy.dtype"], "serialization_format": "skops"}


def logistic(C=1.0):
    return pipeline(LogisticRegression(C=C, max_iter=2000)).fit(TRAIN[FEATURES], TRAIN.band)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """Two versions of one model, by their runs' ids. The first is the champion."""
    folder, fluent = tmp_path_factory.mktemp("mlflow"), flavour("tracking.fluent")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        experiment, runs = fluent.create_experiment("pay", str(folder / "artifacts")), []
        for C in (1.0, 0.001):
            with fluent.start_run(experiment_id=experiment) as run:
                logged = flavour("sklearn").log_model(logistic(C), name="model", registered_model_name="pay", **QUIETLY)
                runs.append((run.info.run_id, logged.model_uri))
        flavour("client").MlflowClient().set_registered_model_alias("pay", "champion", "1")
        yield runs


def answers(store, location, **loading):
    model = from_location(location, Loading(**loading))[0]
    settings = ReferenceSettings(dataset="train", non_members="test", label="band")
    examples = read_reference(store, settings, model, InMemory(TRAIN, TEST)).load().examples
    rows = [int(id_.partition("/")[2]) + 300 * id_.startswith("test") for id_ in examples.ids]
    return model.predict(examples).outputs_NC[np.argsort(rows)]


def test_each_form_of_address_gives_its_own_version_and_run(registry, store):
    (first, _), (second, logged) = registry
    forms = {"models:/pay/1": first, "models:/pay@champion": first, f"runs:/{first}/model": first}
    for uri, run in (forms | {"models:/pay/2": second, "models:/pay/latest": second, logged: second}).items():
        assert from_location(uri, Loading())[0].folder.run_id == run
        np.testing.assert_allclose(answers(store, uri), logistic(1.0 if run == first else 0.001).predict_proba(BOTH))


def test_a_download_is_removed_with_its_model(registry):
    path = (model := from_location("models:/pay/1", Loading())[0]).folder.path
    assert path.exists()
    del model
    gc.collect()
    assert not path.exists()


@pytest.mark.parametrize("uri", ["models:/pay/9", "models:/pay@nobody", "models:/absent/1", "runs:/absent/model"])
def test_a_wrong_address_is_named(registry, uri):
    with pytest.raises(InputError, match=uri):
        from_location(uri, Loading())


def test_without_a_tracking_uri_no_empty_database_is_made(cli, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    done = cli("check", "models:/pay/1", *write_files(TRAIN, TEST), "--label", "band", "--out", "out")
    assert done.code == 2 and "MLFLOW_TRACKING_URI" in done.err and not Path("mlflow.db").exists()


def test_the_run_gets_the_summary_and_a_report_that_names_no_record(registry, cli):
    files = write_files(*(part.assign(key=[f"patient-{n}" for n in part.index]) for part in (TRAIN, TEST)))
    given = *files, "--label", "band", "--id", "key", "--shadows", 0, "--max-tpr", 0.1
    assert cli("check", "models:/pay@champion", *given, "--out", "out", "--log-to-mlflow").code == 1
    summary, client = json.loads(Path("out/summary.json").read_text()), flavour("client").MlflowClient()
    assert summary["target"] == "models:/pay@champion"
    assert summary["reproduce"]["config"]["score"]["summary_only"]
    run = client.get_run(registry[0][0])
    assert (run.data.tags["shadowgraph.gate"], run.info.status) == ("undecided", "FINISHED")
    assert run.data.metrics["shadowgraph.auc"] == summary["headline"]["auc"]["value"]
    logged = list(Path(run.info.artifact_uri, "shadowgraph", summary["run_id"]).iterdir())
    assert {each.name for each in logged} == {"summary.json", "summary.md", "report.html"}
    assert all(each.read_bytes() == Path("out", each.name).read_bytes() for each in logged)
    assert not any("patient-" in each.read_text() for each in logged)


def test_a_model_with_no_run_is_refused_before_the_audit(tmp_path):
    saved = in_mlflow("sklearn", logistic(), str(tmp_path / "saved"), serialization_format="pickle")
    for model, why in ((saved, "not logged by an MLflow run"), (logistic(), "is for an MLflow model")):
        with pytest.raises(InputError, match=why):
            shadowgraph.check(model, "absent.csv", "absent.csv", "band", log_to_mlflow=True, trust_pickle=True)


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


def test_no_code_runs_without_trust_whatever_the_manifest_claims(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = KNeighborsClassifier().fit(TRAIN[NUMBERS], TRAIN.band)
    model.extra = LeavesAMark()
    manifest = Path(in_mlflow("sklearn", model, serialization_format="pickle"), "MLmodel")
    saved = yaml.safe_load(manifest.read_text())
    claims_skops = {"sklearn": saved["flavors"]["sklearn"] | {"serialization_format": "skops"}}
    for flavours in (claims_skops, {"python_function": saved["flavors"]["python_function"]}, saved["flavors"]):
        manifest.write_text(yaml.safe_dump(saved | {"flavors": flavours}))
        with pytest.raises(InputError, match="--trust-pickle"):
            from_location("logged", Loading())
    assert not Path("mark").exists()
    from_location("logged", Loading(trust_pickle=True))
    assert Path("mark").exists()


@pytest.mark.parametrize(
    ("manifest", "fault"),
    [
        ("flavors: {sklearn: {pickled_model: ../other.skops}}", "outside its own folder"),
        ("flavors: {sklearn: {pickled_model: model.skops}}", "lacks model.skops"),
        ("flavors: {spark: {}}", "only the flavours spark"),
        ("just words", "lists no flavours"),
        ("flavors: {", "can't be loaded"),
    ],
)
def test_a_faulty_folder_is_refused(tmp_path, manifest, fault):
    (tmp_path / "MLmodel").write_text(manifest)
    with pytest.raises(InputError, match=fault):
        from_location(str(tmp_path), Loading())


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_the_signature_names_the_columns_of_a_model_that_was_fitted_on_an_array(store, tmp_path):
    columns = BOTH[["hours", "Age"]].astype(float)
    model = LogisticRegression().fit(columns[:300].to_numpy(), TRAIN.band)
    saved = in_mlflow("sklearn", model, str(tmp_path / "saved"), signature=signature_of(columns))
    np.testing.assert_allclose(answers(store, saved), model.predict_proba(columns.to_numpy()))


def test_a_model_of_any_python_is_asked_through_mlflow(store, tmp_path):
    class Own(flavour("pyfunc").PythonModel):
        fitted = logistic()

        def predict(self, context, model_input, params=None):
            return self.fitted.predict_proba(model_input)

    how = {"python_model": Own(), "signature": signature_of(TRAIN[FEATURES]), "pip_requirements": ["numpy"]}
    flavour("pyfunc").save_model(saved := str(tmp_path / "saved"), **how)
    np.testing.assert_allclose(answers(store, saved, trust_pickle=True), logistic().predict_proba(BOTH))


@pytest.mark.slow
def test_a_folder_brings_its_own_code_and_needs_no_other_library(tmp_path, monkeypatch):
    (code := tmp_path / "logged_step.py").write_text("def same(rows):\n    return rows\n")
    monkeypatch.syspath_prepend(tmp_path)
    model = logistic()
    model.steps.insert(0, ("own", FunctionTransformer(__import__("logged_step").same).fit(TRAIN[FEATURES])))
    saved = in_mlflow("sklearn", model, str(tmp_path / "saved"), code_paths=[str(code)], serialization_format="pickle")
    code.unlink()
    script = (
        "import sys; from shadowgraph.models.trained.loading import Loading, from_location;"
        f"assert from_location({saved!r}, Loading(True))[0].own_recipe().modules() == {{'logged_step'}};"
        "assert not {'mlflow', 'keras', 'catboost'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("form", [lambda rows: rows, np.asarray, scipy.sparse.csr_matrix])
def test_the_search_finds_members_in_the_input_example(store, tmp_path, form):
    def stored(example, name):
        path = in_mlflow("sklearn", fitted, str(tmp_path / name), input_example=form(example), signature=False)
        model, settings = from_location(path, Loading())[0], ReferenceSettings(dataset="train", non_members="test")
        sides = InMemory((form(rows[:300]), TRAIN.band), (form(rows[300:]), TEST.band))
        reference = read_reference(store, settings, model, sides)
        found = inspect_file(model.contents(), reference.load().examples, reference.membership().member)
        return [(each.where, each.people) for each in found.stored]

    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 5)), columns=list("abcde"))
    fitted = LogisticRegression().fit(form(rows[:300]), TRAIN.band)
    assert stored(rows[:3], "real") == [("input_example.json", 3)]
    assert stored(rows[:3] + 1, "made up") == []
