from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import shadowgraph
from shadowgraph.models.recipes import two_layer
from tests.support import World, as_probabilities, read_columns

RNG = np.random.default_rng(5)
INPUTS = RNG.normal(size=(2400, 8))
LABELS = (INPUTS[:, :3] + RNG.normal(size=(2400, 3))).argmax(axis=1)
MEMBER = RNG.random(2400) < 0.5


def forest_outputs(rows=slice(None)):
    inputs, labels, member = INPUTS[rows], LABELS[rows], MEMBER[rows]
    model = RandomForestClassifier(30, min_samples_leaf=3, random_state=0).fit(inputs[member], labels[member])
    return {"label": labels, "prediction": model.predict_proba(inputs)}


def test_arrays_a_data_frame_and_a_file_give_one_result(tmp_path):
    world = World(300, classes=3)
    members = world.half()
    model = as_probabilities(world.model(members))
    frame = pd.DataFrame(model.outputs_NC).add_prefix("Prediction_").assign(ID=model.ids, label=model.labels)
    frame.to_csv(tmp_path / "p.csv")
    arrays = {"id": model.ids, "label": model.labels, "prediction": model.outputs_NC}
    truth = np.array(model.ids)[members]
    results = [shadowgraph.score(given, truth=truth) for given in (arrays, frame[::-1], tmp_path / "p.csv")]
    assert results[0].table == results[1].table == results[2].table
    assert results[0].summary["attacks"]["loss"]["members"] == members.sum()
    assert results[0].verdict.headline in results[0].report
    assert "<iframe" in results[0]._repr_html_()


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ({"label": [0, 1], "prediction": [0.5]}, {}, "columns of one length"),
        (np.zeros((3, 2)), {}, "must be a DataFrame"),
        ({"label": [0], "prediction": [0.5]}, {"fpr": 1}, "fpr"),
        ({"label": [0], "prediction": [0.5]}, {"truth": [True]}, "members' ids"),
    ],
)
def test_bad_input_raises_input_error(target, options, message):
    with pytest.raises(shadowgraph.InputError, match=message):
        shadowgraph.score(target, **options)


def test_an_estimator_with_another_fraction_keeps_a_rare_class_in_its_column(local_ray):
    labels = np.array(["b", "c", "d"])[LABELS[:300]]
    labels[0] = "a"
    shadows = shadowgraph.train_shadows(RandomForestClassifier(10), INPUTS[:300], labels, count=5, fraction=0.3)
    assert [sum(table["member"].to_pylist()) for table in shadows] == [90] * 5
    without = next(table.to_pydict() for table in shadows if not table["member"][0].as_py())
    outputs, member = np.array(without["prediction"]), np.array(without["member"])
    assert not outputs[:, 0].any()
    assert (outputs.argmax(axis=1) == without["label"])[member].mean() > 0.9


def test_a_recipe_with_learning_rate_0_does_not_resemble_the_target(local_ray):
    frozen = shadowgraph.Recipe(two_layer.build, partial(torch.optim.SGD, lr=0), epochs=1)
    shadows = shadowgraph.train_shadows(frozen, INPUTS[:600], LABELS[:600], count=2)
    result = shadowgraph.score(forest_outputs(slice(600)), shadows, what_if=False)
    assert "shadows don't resemble the target" in result.verdict.headline


def test_shadows_on_a_pool_never_see_the_candidates_and_still_calibrate(cli, local_ray, tmp_path):
    def save(name, rows):
        frame = pd.DataFrame(INPUTS[rows]).add_prefix("x").assign(label=LABELS[rows])
        frame.assign(id=range(len(frame))).to_csv(tmp_path / name, index=False)

    save("candidates.csv", slice(1200))
    save("pool.csv", slice(1150, None))  # The first 50 are candidates too.
    (tmp_path / "r.py").write_text(
        "from sklearn.ensemble import RandomForestClassifier as F\nf = F(30, min_samples_leaf=3)"
    )
    done = cli("train", "candidates.csv", "--pool", "pool.csv", "--recipe", "r.py:f", "--shadows", 8, "--out", "s")
    assert done.code == 0, done.err
    shadow = read_columns("s/shadow-000.parquet")
    assert len(shadow["id"]) == 2400
    assert {id_.partition("/")[0] for id_ in shadow["id"][shadow["member"]]} == {"pool"}

    result = shadowgraph.score(forest_outputs(slice(1200)), tmp_path / "s", fpr=0.05, what_if=False)
    scores = result.table.to_pandas().assign(member=lambda table: MEMBER[table.id.astype(int)])
    assert not any("online" in name for name in result.summary["attacks_run"])
    assert result.summary["basis"] == "held_out_shadows"
    assert roc_auc_score(scores.member, scores.score) > roc_auc_score(scores.member, scores.score_loss) + 0.05
    assert 0.015 < scores.flagged[~scores.member].mean() < 0.1
    assert scores.member_probability.notna().all()


def test_a_data_frames_index_is_its_ids():
    frame = pd.DataFrame({"id": range(1, 4), "label": [0, 1, 1], "prediction": [0.2, 0.6, 0.9]})
    assert shadowgraph.score(frame.set_index("id")).table == shadowgraph.score(frame).table


def test_classes_called_1_to_3_go_from_shadows_to_scores(local_ray):
    target, classes = forest_outputs(slice(300)), [1, 2, 3]
    target["label"] = target["label"] + 1
    shadows = shadowgraph.train_shadows(
        RandomForestClassifier(5), INPUTS[:300], target["label"], count=2, classes=classes
    )
    result = shadowgraph.score(target, shadows, classes=classes, what_if=False)
    assert [row["name"] for row in result.summary["by_class"]] == ["1", "2", "3"]


def test_check_takes_a_state_dict_with_a_recipe_in_memory(local_ray, tmp_path):
    recipe = shadowgraph.Recipe(lambda shape, classes: torch.nn.Linear(shape[0], classes), epochs=2)
    network = recipe.build((8,), 3)
    network.load_state_dict({"weight": torch.eye(3, 8), "bias": torch.zeros(3)})
    torch.save(network.state_dict(), tmp_path / "model.pt")
    train, test = ((INPUTS[rows], LABELS[rows]) for rows in np.s_[:200, 200:300])
    result = shadowgraph.check(tmp_path / "model.pt", train, test, recipe=recipe, shadows=2, what_if=False)
    assert result.summary["shadows"] == 2
    accuracy = (INPUTS[:200, :3].argmax(axis=1) == LABELS[:200]).mean()
    assert result.summary["resemblance"]["target_member_accuracy"] == pytest.approx(accuracy)


def test_the_shadows_of_a_loss_recipe_need_no_labels(local_ray):
    inputs = np.random.default_rng(0).normal(size=(60, 3))
    nearest = shadowgraph.LossRecipe(
        train=lambda records, seed: np.asarray(records),
        loss=lambda kept, records: np.abs(np.asarray(records)[:, None] - kept).sum(axis=2).min(axis=1),
    )
    for table in shadowgraph.train_shadows(nearest, inputs, count=2):
        assert (table["loss"].to_numpy() == 0).tolist() == table["member"].to_pylist()
    with pytest.raises(shadowgraph.InputError, match="need `labels`"):
        shadowgraph.train_shadows("dense", inputs)
