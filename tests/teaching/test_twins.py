import numpy as np
import pytest

from voxopf.labels.region_tables import Region
from voxopf.labels.sides import split_side
from voxopf.model.twins import pair_regions


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Left-Hippocampus", "Right-Hippocampus"),
        ("ctx-lh-insula", "ctx-rh-insula"),
        ("Precentral_L", "Precentral_R"),
        ("17Networks_LH_Vis_1", "17Networks_RH_Vis_1"),
        ("LeftAmygdala", "RightAmygdala"),
        ("leftCA1", "rightCA1"),
        ("Lingual gyrus, left", "Lingual gyrus, right"),
    ],
)
def test_a_name_tells_its_side(left, right):
    (one, rest), (other, same) = split_side(left), split_side(right)
    assert (one, other) == (-1, 1) and rest == same != ""


@pytest.mark.parametrize(
    "name", ["Lateral ventricle", "Brain-Stem", "Cleft", "Bright spot", "rACC"]
)
def test_other_names_have_none(name):
    assert split_side(name) == (0, name)


def pairs(*regions):
    """Each region is a name, its centre, and its share on the right."""
    rng = np.random.default_rng(0)
    numbers = np.repeat(np.arange(len(regions)), 500)
    positions = np.array([centre for _, centre, _ in regions])[numbers] + rng.normal(
        0, 4, (len(numbers), 3)
    )
    is_right = rng.random(len(numbers)) < np.array([share for *_, share in regions])[numbers]
    named = [Region(code, name) for code, (name, *_) in enumerate(regions, 1)]
    return sorted(pair_regions(named, numbers, positions, is_right).tolist())


HERE, THERE = (30, -20, 0), (30, 30, 20)


def test_regions_pair_by_place_without_names():
    assert pairs(("a", HERE, 1), ("b", THERE, 0), ("c", HERE, 0), ("d", (2, 0, 0), 0.5)) == [
        [2, 0],
        [3, 1],
        [4, 4],
    ]


def test_names_pair_regions_only_where_places_agree():
    assert pairs(("LH_1", HERE, 0), ("RH_1", THERE, 1)) == [[0, 2], [1, 0]]
    assert pairs(("LH_1", HERE, 0), ("RH_1", (30, -14, 0), 1)) == [[1, 2]]


def test_regions_of_other_names_are_no_twins_though_they_lie_alike():
    assert pairs(("Left amygdala", HERE, 0), ("Right hippocampus", HERE, 1)) == [[0, 2], [1, 0]]
