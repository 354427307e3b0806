from pathlib import Path

import numpy as np
import pytest
import torch
from aiohttp import web

import shadowgraph
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.experiments import bilstm
from shadowgraph.experiments.fit import fit
from shadowgraph.experiments.fitted import FitSettings, read_outputs
from shadowgraph.inputs import Texts
from shadowgraph.practice.model import as_practice_model
from shadowgraph.practice.server import PracticeTarget, ServerSettings, serving
from shadowgraph.storage.locations import open_store
from tests.experiments.support import spellings, write_words
from tests.support import read_columns, read_summary


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("words")
    settings = FitSettings(
        dataset=str(write_words(root / "words")), recipe="bilstm", options={"cells": 16}, epochs=8, holdout=0.3
    )
    fit(settings, open_store(str(root / "model")), open_store(str(root / "store")))
    return root


@pytest.fixture
def address(fitted, store):
    model = as_practice_model(*read_outputs(open_store(str(fitted / "model")), store), seed=0)
    with serving(PracticeTarget(model, ServerSettings(rate=300), draw_seed=0).app()) as address:
        yield address


@pytest.mark.parametrize("options", [{}, {"bidirectional": False, "context": 1}])
def test_a_words_output_depends_on_neither_its_batch_mates_nor_its_padding(options):
    model = bilstm.recipe(cells=8, **options).build((22,), 2).eval()
    words = ["a", "", "naïve", "x" * 30, *spellings(9, True)]
    together = model(torch.tensor(Texts.of(words).code_points(22)).long())
    for row, word in enumerate(words):
        alone = model(torch.tensor(Texts.of([word]).code_points(min(max(len(word), 1), 22))).long())
        torch.testing.assert_close(alone[0], together[row], atol=1e-5, rtol=0)


def test_fit_reports_seen_unseen_and_test_words(fitted):
    summary, table = read_summary(fitted / "model"), read_columns(fitted / "model/predictions.parquet")
    assert min(summary[f"{name}_accuracy"] for name in ("train", "holdout", "test")) > 0.85
    holdout, test = summary["sets"]["holdout"], summary["sets"]["test"]
    assert (holdout["seen_in_training"], test["records"]) == (0, 100)
    assert 20 < test["seen_in_training"] < 50
    assert np.sum(test["confusion"], axis=1).tolist() == [50, 50]
    assert set(table["member"][table["split"] == "test"]) == {None}


def test_at_most_two_non_words_are_taken_for_each_word_and_none_that_is_a_word(store, tmp_path):
    (tmp_path / "words.txt").write_text("\ufeffCat\r\n\r\ndog \r\ncat\r\nnull\r\n")
    (tmp_path / "non-words.txt").write_text("\n".join(["DOG", *spellings(20, False)]))
    examples = ingest(store, ReferenceSettings(dataset=str(tmp_path))).load().examples
    assert examples.inputs.strings[examples.labels == 1].tolist() == ["cat", "dog", "null"]
    assert (examples.labels == 0).sum() == 6


@pytest.mark.parametrize("paging", [[], ["--paging", "path"]], ids=["random", "numbered"])
def test_non_words_are_scraped_from_blocks_and_join_a_dataset(cli, local_ray, address, fitted, store, paging):
    url = f"{address}/api/me/testcase"
    assert cli("scrape", url, "--rate", 50, "--records", 400, "--out", "data/non-words.parquet", *paging).code == 0
    scraped, real = read_columns("data/non-words.parquet"), set(spellings(600, True))
    assert len(set(scraped["text"])) == 400
    assert [text in real for text in scraped["text"]] == (scraped["label"] == 1).tolist()
    Path("data/words.txt").write_text("\n".join(real))
    examples = ingest(store, ReferenceSettings(dataset="data")).load().examples
    assert set(examples.inputs.strings[examples.labels == 0]) == set(scraped["text"][scraped["label"] == 0])

    Path("few.csv").write_text(f"text,label\n{scraped['text'][0]},a\n{scraped['text'][1]}x,b\n")
    assert cli("match", "data/non-words.parquet", "--reference", "few.csv", "--out", "matches.parquet").code == 0
    assert read_columns("matches.parquet")["status"].tolist() == ["matched"] + ["unmatched"] * 399


def test_a_served_word_model_is_audited_by_exact_text(local_ray, address, fitted, tmp_path):
    result = shadowgraph.audit(
        {
            "store": str(tmp_path / "audit"),
            "reference": {"dataset": str(fitted / "words")},
            "target": {"url": f"{address}/api/me/prediction", "rate": 300, "records": 300},
            "shadows": {"recipe": "bilstm", "options": {"cells": 16}, "epochs": 3, "count": 2},
            "score": {"truth": str(fitted / "model/predictions.parquet"), "what_if": False},
        }
    )
    assert (result.summary["match"]["matched"], result.summary["basis"]) == (300, "true_membership")
    assert result.summary["control"]["sees"] == "inputs and labels"


def test_an_endpoint_is_sent_words_as_text(local_ray, fitted, tmp_path):
    async def predict(request):
        real = [word[1] in "aeiou" and word[3] in "aeiou" for word in (await request.json())["instances"]]
        return web.json_response({"predictions": [0.9 if each else 0.2 for each in real]})

    app = web.Application()
    app.router.add_post("/", predict)
    with serving(app) as address:
        target = {"url": address, "protocol": "tfserving", "outputs": "probabilities", "rate": 50, "records": 200}
        config = {"store": str(tmp_path), "reference": {"dataset": str(fitted / "words")}, "target": target}
        assert shadowgraph.audit(config).summary["target_accuracy"]["accuracy"]["value"] > 0.9
