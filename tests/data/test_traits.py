"""People and groups, as they come from users' files."""

import numpy as np
import pandas as pd
import pytest

from shadowgraph.data.features.expected import Expected
from shadowgraph.data.formats.in_memory import as_examples, with_people
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.errors import InputError
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows

ROWS = np.arange(300)
TABLE = pd.DataFrame({"x": ROWS / 7, "Who": ROWS // 3, "site": ROWS % 2, "label": ROWS % 3})


def read(store, train, test, expected=None, **settings):
    return ingest(store, ReferenceSettings(dataset="-", **settings), train=train, test=test, expected=expected)


@pytest.mark.parametrize(
    ("expected", "features"),
    [
        (Expected(), ["x", "site"]),
        (Expected(feature_count=1), ["x"]),
        (Expected(feature_count=2), ["x", "site"]),
        (Expected(feature_count=3), ["x", "Who", "site"]),
        (Expected(columns=["Who", "x"]), ["Who", "x"]),
    ],
)
def test_they_are_features_only_if_the_model_takes_them(store, expected, features):
    reference = read(store, TABLE[:200], TABLE[200:], expected, person="who", groups=["site"])
    traits = reference.load().examples.traits
    assert (reference.column_names, len(set(traits.people)), set(traits.groups["site"])) == (features, 100, {"0", "1"})


def test_one_value_saved_in_several_ways_is_one(store, tmp_path):
    table = TABLE.assign(site=np.array(["North", "North", " north", "NORTH ", "", "North.", "\uff2eorth"])[ROWS % 7])
    table[:200].to_csv(tmp_path / "train.csv", index=False)
    reference = read(store, tmp_path / "train.csv", table[200:].astype({"Who": float}), person="Who", groups=["site"])
    traits = reference.load().examples.traits
    assert (len(set(traits.people)), set(traits.groups["site"])) == (100, {"North", "(empty)"})


def test_a_member_who_is_spelt_another_way_in_the_test_file_is_refused(store):
    padded = TABLE.assign(Who=TABLE.Who.map("{:04d}".format))
    with pytest.raises(InputError, match=r"'66' .* from '0066'"):
        read(store, padded[:200], TABLE[200:], person="Who")


def test_shadows_split_by_person_and_groups_do_not_retrain_them(store, tmp_path):
    TABLE.to_csv(tmp_path / "all.csv", index=False)

    def spec(**more):
        reading = ReferenceSettings(dataset=str(tmp_path / "all.csv"), ignore=["who"], **more)
        return specify_shadows(store, ingest(store, reading), ShadowSettings(recipe="two-layer", count=2), reading)

    plain, grouped, by_person = spec(), spec(groups=["site"]), spec(person="who")
    assert plain.key(0) == grouped.key(0) != by_person.key(0)
    examples, bundles = by_person.records()
    inside = pd.Series(by_person.job(0, bundles, 300).members).groupby(examples.traits.people).sum()
    assert inside.value_counts().to_dict() == {0: 50, 3: 50}


def test_people_from_python_must_be_one_for_each_record():
    examples = as_examples(TABLE[["x"]], TABLE.label, None, None)
    assert with_people(examples, TABLE.Who).traits.people[[2, 3]].tolist() == ["0", "1"]
    with pytest.raises(InputError, match="300 records"):
        with_people(examples, [1, 2])


def test_people_who_share_a_common_input_are_still_split(store):
    table = TABLE.assign(x=np.where(ROWS % 3 == 0, -1, TABLE.x), site=0)
    assert len(set(read(store, table[:201], table[201:], person="Who").load().bundles)) == 100
