"""Options are declared once. The signatures spell them out, and are held to that here."""

import inspect

import numpy as np
import pytest
from helpers import voxels

import voxopf
from voxopf.cli.main import app
from voxopf.options import Running, Settings, Training
from voxopf.products import catalogue

DEFAULTS = {
    name: getattr(kind, name)
    for kind in (Settings, Training, Running)
    for name in kind.declarations()
}
FILES = {name for name, declared in Settings.declarations().items() if declared.is_file}
OUTPUTS = {*Settings().extras, *FILES, "format", "truth_scheme"}
LEFT_OUT = {
    voxopf.segment_volume: set(),
    voxopf.segment_many: {"zero_label", "label_scheme"},
    voxopf.segment_lazy: {*OUTPUTS, "scheduler"} - {"model"},
    voxopf.train: {*OUTPUTS, "scheduler", "chunk", "convention", "keep_abnormal"},
}


@pytest.mark.parametrize("function", LEFT_OUT, ids=lambda function: function.__name__)
def test_a_function_takes_each_option_with_its_default(function):
    taken = {name: p.default for name, p in inspect.signature(function).parameters.items()}
    assert DEFAULTS.keys() - taken.keys() == LEFT_OUT[function]
    if function is voxopf.train:  # What 0 means by default depends on the target.
        assert taken.pop("zero_label") is None
    assert all(taken[name] == DEFAULTS[name] for name in DEFAULTS.keys() & taken.keys())


def test_each_product_has_a_flag_and_follows_what_it_needs():
    for number, product in enumerate(catalogue.products()):
        assert {*product.needs} <= {*catalogue.products()[:number]}
        if not product.option:
            assert product.applies, "a product that is never asked for says when it is made"
            continue
        assert product.option in Settings().extras
        for command in ("segment", "bids"):
            assert product.option in [parameter.name for parameter in app.commands[command].params]


def nones(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: None for p in parameters if p.kind == p.KEYWORD_ONLY}


@pytest.mark.slow
def test_none_is_the_default(scan, tmp_path):
    result = voxopf.segment_volume(scan.path, **nones(voxopf.segment_volume))
    assert np.array_equal(voxels(result.labels), scan.labels)
    assert result.info["settings"] == voxopf.segment_volume(scan.path).info["settings"]
    assert np.array_equal(voxopf.segment_lazy(scan.path, **nones(voxopf.segment_lazy)), scan.labels)
    voxopf.segment_many(scan.path, tmp_path, **nones(voxopf.segment_many))
    assert np.array_equal(voxels(tmp_path / "brain_dseg.nii.gz"), scan.labels)
    model = voxopf.train(scan.path, scan.truth_path, **nones(voxopf.train))
    assert model._fitted.training == Training()
    sizes = ({"shape": 12}, nones(voxopf.make_phantom) | {"shape": 12})
    assert np.array_equal(*(voxels(voxopf.make_phantom(**options)[0]) for options in sizes))


@pytest.mark.parametrize("value", ["false", "", 2])
def test_a_switch_takes_only_true_or_false(scan, value):
    with pytest.raises(voxopf.VoxopfError, match="pve cannot be"):
        voxopf.segment_volume(scan.path, pve=value)


def test_contrasts_must_be_names(scan):
    with pytest.raises(voxopf.VoxopfError, match="contrasts cannot be 3"):
        voxopf.segment_volume(scan.path, contrasts=3)
