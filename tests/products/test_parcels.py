"""Parcels and thickness, on the realistic phantom."""

from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from helpers import record, rows, voxels, written_maps
from nilearn.maskers import NiftiLabelsMasker

import voxopf
from voxopf.labels.freesurfer import PARCELS

pytestmark = pytest.mark.slow

EVERYTHING = {"parcels": True, "structures": True, "space": "mni", "lesions": True}


@pytest.fixture(scope="module")
def fine(tmp_path_factory):
    """At 1.4 mm, which is fine enough for thickness."""
    image = voxopf.make_phantom(anatomy="human", voxel_size=1.4, noise=2)[0]
    result, out = (
        voxopf.segment_volume(image, report=True, **EVERYTHING),
        tmp_path_factory.mktemp("out"),
    )
    result.save(out, name="a")
    return SimpleNamespace(image=image, result=result, out=out, codes=voxels(result.parcels))


def test_the_cortex_and_nothing_else_is_divided(fine):
    structures, codes = voxels(fine.result.structures), fine.codes.astype(int)
    assert np.array_equal(np.select([codes > 2000, codes > 1000], [42, 3], codes), structures)
    assert {*np.unique(codes[codes > 1000])} == {*PARCELS.values()}
    assert not voxels(fine.result.thickness)[codes < 1000].any()
    assert (voxels(fine.result.thickness)[codes > 1000] > 0).mean() > 0.995


def test_parcels_lie_where_they_belong(fine):
    def centre(name):
        return np.argwhere(fine.codes == PARCELS[name]).mean(axis=0)

    for side in ("lh", "rh"):
        names = (
            "lateraloccipital",
            "superiorparietal",
            "postcentral",
            "precentral",
            "rostralmiddlefrontal",
        )
        assert (np.diff([centre(f"ctx-{side}-{name}")[1] for name in names]) > 0).all()
    assert centre("ctx-lh-insula")[0] < centre("ctx-lh-precuneus")[0] < centre("ctx-rh-insula")[0]


def test_the_record_the_tables_and_nilearn_agree(fine):
    saved, out = record(fine.out / "a_dseg.json"), fine.out
    (volumes,), (thicknesses,) = rows(out / "parcels.tsv"), rows(out / "thickness.tsv")
    masker = NiftiLabelsMasker(
        out / "a_desc-parcels_dseg.nii.gz", lut=out / "a_desc-parcels_dseg.tsv", standardize=None
    )
    means = masker.fit_transform(out / "a_thickness.nii.gz").ravel()
    means = dict(zip(masker.region_names_.values(), means, strict=True))
    for name, code in PARCELS.items():
        parcel = saved["parcels"][name]
        assert parcel["volume_ml"] == pytest.approx(
            (fine.codes == code).sum() * 1.4**3 / 1000, rel=1e-4
        )
        assert float(volumes[name]) == pytest.approx(parcel["volume_ml"], abs=1e-4)
        assert float(thicknesses[name]) == pytest.approx(parcel["thickness_mm"], abs=1e-4)
        assert means[name] == pytest.approx(parcel["thickness_mm"], abs=0.6)
    assert (
        2 < saved["thickness_mm"] < 3
        and 1400 < sum(p["area_cm2"] for p in saved["parcels"].values()) < 2200
    )
    assert record(out / "thickness.json")["ctx-lh-insula"]["Units"] == "mm"
    page, methods = ((out / name).read_text("utf-8") for name in ("a_report.html", "methods.md"))
    assert all(f'alt="{title}"' in page for title in ("Parcels", "Cortical thickness", "Lesions"))
    assert (
        all(paper in methods for paper in ("Dahnke R", "Klein A", "Fonov V")) and len(page) < 3.2e6
    )


def test_chunks_threads_and_axis_order_change_nothing(fine):
    turn = [[2, -1], [0, 1], [1, -1]]
    other = voxopf.segment_volume(fine.image.as_reoriented(turn), chunk=47, threads=1, **EVERYTHING)
    for key, volume in written_maps(fine.result).items():
        expected = volume.data if key.grid else nib.apply_orientation(volume.data, turn)
        assert np.array_equal(expected, other._maps[key].data), key


def test_they_follow_edits(fine):
    edits, gone = voxels(fine.result.labels).copy(), fine.codes == PARCELS["ctx-lh-parsorbitalis"]
    gone &= edits == 2
    edits[gone] = 1
    edited = fine.result.refine(edits)
    assert not voxels(edited.thickness)[gone].any() and (voxels(edited.parcels)[gone] < 1000).all()
    volumes = [
        r.info["parcels"]["ctx-lh-parsorbitalis"]["volume_ml"] for r in (edited, fine.result)
    ]
    assert volumes[0] < 0.5 * volumes[1]


def test_large_voxels_give_parcels_but_no_thickness(human, tmp_path):
    result = voxopf.segment_volume(human.path, parcels=True)
    result.save(tmp_path)
    assert result.thickness is None and "2 mm are too large" in result.info["thickness_missing"]
    assert (
        result.info["parcels"]["ctx-rh-insula"]["volume_ml"] > 3
        and result.info["thickness_mm"] is None
    )
    assert (
        not [*tmp_path.glob("*xfm*"), *tmp_path.glob("*thickness*")]
        and (tmp_path / "parcels.tsv").exists()
    )
