from dataclasses import replace

import pytest

from shadowgraph.cluster.placement import Placement, place
from shadowgraph.errors import InputError

HEAD, GPUS = {"CPU": 2}, {"CPU": 4, "GPU": 8}


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        ([{"CPU": 2}], {"shadows": 4}, Placement(2, 1, 0, 1)),
        ([{"CPU": 16}], {"shadows": 4}, Placement(4, 4, 0, 4)),
        ([{"CPU": 6}, {"CPU": 6}], {"shadows": 3}, Placement(3, 3, 0, 3)),
        ([{"CPU": 2}], {"shadows": 8, "workers": 8}, Placement(2, 1, 0, 1)),
        ([HEAD, GPUS, GPUS], {"shadows": 64}, Placement(16, 0, 1, 2)),
        ([HEAD, GPUS], {"shadows": 4}, Placement(4, 0, 1, 2)),
        ([GPUS], {"shadows": 64, "gpus_per_worker": 0.5}, Placement(16, 0, 0.5, 2)),
        ([HEAD], {"shadows": 64, "possible": [HEAD, GPUS, GPUS]}, Placement(16, 0, 1, 2)),
        ([HEAD], {"shadows": 64, "workers": 99, "possible": [HEAD, GPUS]}, Placement(8, 0, 1, 2)),
        ([GPUS], {"shadows": 64, "gpus_per_worker": 0}, Placement(4, 1, 0, 1)),
        (
            [HEAD],
            {"shadows": 64, "gpus_per_worker": 1, "workers": 8, "possible": None},
            Placement(8, 0, 1, 2),
        ),
    ],
)
def test_every_gpu_or_else_every_core_gets_work(nodes, options, expected):
    assert replace(place(nodes, **options), several_nodes=False) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2}, "the cluster has none. Set"),
        ({"workers": 2, "possible": [HEAD, HEAD]}, "nor can its autoscaler"),
        ({"possible": None}, "set workers"),
    ],
)
def test_a_gpu_that_nothing_can_provide_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        place([HEAD], shadows=2, gpus_per_worker=1, **options)


def test_nodes_that_are_still_to_come_count_as_several():
    assert not place([GPUS], shadows=64).several_nodes
    assert place([HEAD], shadows=2, possible=[HEAD, GPUS]).several_nodes
    assert place([HEAD], shadows=2, workers=2, gpus_per_worker=1, possible=None).several_nodes
