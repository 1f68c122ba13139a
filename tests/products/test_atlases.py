"""Atlases are cut from the template's own structures, and images are simulated from a phantom."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import nibabel.processing
import numpy as np
import pytest
from helpers import contents, record, rows, save, voxels
from scipy import ndimage
from scipy.spatial.transform import Rotation

import voxopf
from voxopf.products import warp

pytestmark = pytest.mark.slow

NAMES = {
    1: "Left back",
    2: "Left front",
    3: "Right back",
    4: "<i>Right front",
    900: "Left thalamus",
}
TEMPLATE_THICKNESS = "a_space-MNI152NLin2009cAsym_thickness.nii.gz"


def quarters():
    """Return four quarters of the cortex, with holes as a real atlas has, and one deep region."""
    structures, affine = warp.template()
    is_front = np.arange(structures.shape[1])[:, None] > 90
    codes = np.select([structures == 3, structures == 42], [1 + is_front, 3 + is_front]).astype(
        "i2"
    )
    codes[::5] = 0
    return np.where(structures == 10, 900, codes).astype("i2"), affine


def save_atlas(path, codes, affine):
    table = "".join(f"{code}\t{name}\n" for code, name in NAMES.items())
    path = save(path, codes, affine)
    Path(str(path).replace(".nii.gz", ".tsv")).write_text("index\tname\n" + table)
    return path


def pet(tissues, affine, degrees=0, millimetres=0):
    """Return an image at 2.5 mm of a head that has moved, in tiny units as a diffusivity has."""
    values = ndimage.gaussian_filter(np.float32([0, 1, 40, 10])[tissues], 2 / affine[0, 0]) * 1e-5
    rotation = Rotation.from_rotvec(np.full(3, degrees / 3**0.5), degrees=True).as_matrix()
    moved = nib.Nifti1Image(values, nib.affines.from_matvec(rotation, [0, millimetres, 0]) @ affine)
    grid = (
        np.ceil(np.multiply(tissues.shape, affine[0, 0]) / 2.5).astype(int),
        affine @ np.diag([2.5 / affine[0, 0]] * 3 + [1]),
    )
    return nibabel.processing.resample_from_to(moved, grid, order=1)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A head at 1.4 mm is segmented, and an atlas and two images are added to its result later."""
    folder = tmp_path_factory.mktemp("Doe_Jane")
    image, truth = voxopf.make_phantom(anatomy="human", voxel_size=1.4, noise=2)
    image.to_filename(scan := folder / "a.nii.gz")
    atlas = save_atlas(folder / "quarters.nii.gz", *quarters())
    pet(voxels(truth), truth.affine).to_filename(folder / "still.nii")
    pet(voxels(truth), truth.affine, 7, 5).to_filename(folder / "moved.nii")
    (folder / "list.csv").write_text(
        "image,measure_still,measure_moved\na.nii.gz,still.nii,moved.nii\n"
    )
    voxopf.segment_many(scan, folder / "out", space="mni", parcels=True)
    voxopf.segment_many([], folder / "out", manifest=folder / "list.csv")
    voxopf.segment_many(scan, folder / "out", atlas=atlas, report=True)
    result = voxopf.load_result(folder / "out/a_dseg.json")
    return SimpleNamespace(folder=folder, out=folder / "out", scan=scan, atlas=atlas, result=result)


def of(result, seg):
    return {row["index"]: row for row in result.regions if row["seg"] == seg}


def test_cortical_regions_fill_the_cortex_of_their_side_and_others_are_warped(study):
    codes, parcels = voxels(study.result.region_maps["quarters"]), voxels(study.result.parcels)
    assert (codes[parcels > 1000] > 0).mean() > 0.99
    assert (parcels[np.isin(codes, (1, 2))] // 1000 == 1).all()
    assert (parcels[np.isin(codes, (3, 4))] // 1000 == 2).all()
    assert (parcels[codes == 900] == 10).mean() > 0.8


def test_the_regions_thickness_adds_up_to_the_scans(study):
    own, whole = of(study.result, "quarters"), study.result.info["thickness_mm"]
    cortical = [own[code] for code in (1, 2, 3, 4)]
    mean = np.average(
        [r["thickness_mm"] for r in cortical], weights=[r["area_cm2"] for r in cortical]
    )
    assert mean == pytest.approx(whole, abs=0.03) and own[900]["thickness_mm"] is None
    there = voxels(study.out / TEMPLATE_THICKNESS)
    assert there[there > 0].mean() == pytest.approx(whole, abs=0.15) and there[there > 0].min() > 1
    assert 0.2 < (there > 0).mean() < 0.3


def test_an_image_is_measured_in_every_region_wherever_the_head_lay(study):
    table = rows(study.out / "regions.tsv")
    assert {row["seg"] for row in table} == {"structures", "parcels", "quarters"}
    for row in (row for row in table if float(row["volume_ml"]) > 1):
        assert float(row["moved_mean"]) == pytest.approx(float(row["still_mean"]), rel=0.03), row
    aligned, codes = voxels(study.out / "a_desc-moved_measure.nii.gz"), voxels(study.result.parcels)
    insula = of(study.result, "parcels")[1035]
    assert insula["moved_mean"] == pytest.approx(aligned[codes == 1035].mean(), rel=1e-5)
    assert insula["moved_median"] == pytest.approx(np.median(aligned[codes == 1035]), rel=1e-5)
    assert not study.result.qc["flags"] and "moved_median" in record(study.out / "regions.json")


def test_the_pages_show_it_all_as_text_and_name_no_folder(study):
    page, methods = (
        (study.out / name).read_text("utf-8") for name in ("a_report.html", "methods.md")
    )
    assert all(f'alt="{title}"' in page for title in ("Regions of quarters", "The image moved"))
    assert "<i>Right" not in page and "&lt;i&gt;" in page
    assert all(words in methods for words in ("atlas quarters", "image moved", "band around"))
    assert not any(b"Doe_Jane" in content for content in contents(study.out).values())


def test_a_result_without_areas_gets_the_same_thickness(study, cli):
    """Results from before 0.5 have no map of the white surface's area."""
    shutil.copytree(study.out, "out")
    Path("out/a_area.nii.gz").unlink()
    text = Path("out/a_dseg.json").read_text("utf-8")
    Path("out/a_dseg.json").write_text(
        text.replace('    "a_area.nii.gz",\n', "").replace('"report": true', '"report": false')
    )
    cli("segment", study.scan, "-o", "out", "--atlas", shutil.copy(study.atlas, "again.nii.gz"))
    again = of(voxopf.load_result("out/a_dseg.json"), "again")
    assert [r["thickness_mm"] for r in again.values()] == [
        r["thickness_mm"] for r in of(study.result, "quarters").values()
    ]


def test_a_few_regions_do_not_spread_and_a_stack_gives_the_likeliest(human):
    structures, affine = warp.template()
    points = nib.affines.apply_affine(affine, np.indices(structures.shape).transpose(1, 2, 3, 0))
    distances = np.stack(
        [np.linalg.norm(points - [x, -20, 50], axis=-1) for x in (-45, 45)], axis=-1
    )
    balls = ((distances < 15) * [1, 2]).sum(axis=-1).astype("u1")
    stack = (100 / (1 + np.exp(distances - 15)))[::2, ::2, ::2].astype("f4")
    atlases = {"balls": (balls, affine), "stack": (stack, affine @ np.diag([2, 2, 2, 1]))}
    result = voxopf.segment_volume(human.path, atlas=atlases)
    for code in (1, 2):
        volume = of(result, "balls")[code]["volume_ml"]
        assert 2 < volume < 14 and of(result, "stack")[code]["volume_ml"] == pytest.approx(
            volume, rel=0.15
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (np.diag([-1, 1, 1, 1]), "is mirrored"),
        (nib.affines.from_matvec(np.eye(3), [0, 20, 30]), "does not fit"),
    ],
)
def test_an_atlas_in_the_wrong_place_is_refused_before_any_work(refused, change, cause):
    codes, affine = quarters()
    assert cause in refused(
        "segment",
        "absent.nii",
        "-o",
        "out",
        "--atlas",
        save_atlas("a.nii.gz", codes, change @ affine),
    )
    assert not Path("out").exists()


def test_an_atlas_of_fsls_space_is_flagged(scan, tmp_path):
    path = save_atlas(tmp_path / "tpl-MNI152NLin6Asym_dseg.nii.gz", *quarters())
    assert "atlas_fit" in voxopf.segment_volume(scan.path, atlas=path).qc["flags"]


def test_what_an_image_lacks_is_left_out_or_missing(human):
    structures = voxels(human.result.structures)
    values = np.where(structures > 0, structures + 100, 0).astype("f4")
    values[::2] = np.where(structures[::2] == 10, np.nan, values[::2])
    top = np.nonzero(structures == 8)[2].max()
    slab = human.affine @ nib.affines.from_matvec(np.eye(3), [0, 0, top])
    measures = {"own": (values, human.affine), "cut": (human.values[..., top:], slab)}
    measures["padded"] = (human.values * (np.arange(values.shape[2]) >= top), human.affine)
    own = of(voxopf.segment_volume(human.path, measure=measures, chunk=37), "structures")
    assert own[10]["own_mean"] == own[10]["own_median"] == 110
    assert own[8]["cut_mean"] is own[8]["padded_mean"] is None
    assert own[2]["cut_mean"] == pytest.approx(own[2]["padded_mean"], rel=0.01)


def test_an_image_of_another_head_is_flagged(human):
    other = pet(human.truth[:, ::-1], human.affine)
    assert "measure_alignment" in voxopf.segment_volume(human.path, measure=other).qc["flags"]


def test_a_mirrored_image_is_refused(human):
    with pytest.raises(voxopf.VoxopfError, match="left and right swapped"):
        voxopf.segment_volume(human.path, measure=pet(human.truth[::-1], human.affine, 5, 4))


@pytest.mark.parametrize("voxels_off", [0, 2])
def test_an_image_on_the_scans_grid_is_flagged_if_it_lies_off(human, voxels_off):
    uptake = ndimage.gaussian_filter(np.float32([0, 1, 40, 10])[human.truth], 1.5)
    image = (np.roll(uptake, voxels_off, axis=1), human.affine)
    result = voxopf.segment_volume(human.path, measure={"pet": image})
    assert result.info["measure:pet:alignment"] > 0.3 and not result.info["measure:pet:moved"]
    assert ("measure_alignment" in result.qc["flags"]) == bool(voxels_off)


def test_images_that_cannot_be_measured_get_one_line(scan, refused):
    run = ("segment", scan.path, "-o", "out", "--measure")
    assert "single 3D volume" in refused(
        *run, save("4d.nii", np.ones((9, 9, 9, 2), "f4"), scan.affine)
    )
    assert "nothing but zeros" in refused(*run, save("blank.nii", 0 * scan.values, scan.affine))
    assert "belongs to one scan" in refused(*run, scan.truth_path, scan.head_path, status=2)


def test_bids_finds_each_visits_image_by_its_suffix(scan, cli):
    for subject in ("sub-01", "sub-02"):
        save(f"study/{subject}/anat/{subject}_T1w.nii.gz", scan.values, scan.affine)
    save("study/sub-01/pet/sub-01_trc-FDG_pet.nii.gz", 2.0 * scan.values, scan.affine)
    Path("study/dataset_description.json").write_text("{}")
    atlas = save_atlas("my_atlas.nii.gz", *quarters())
    assert (
        "no image of pet"
        in cli("bids", "study", "out", "participant", "--measure", "pet", "--atlas", atlas).err
    )
    means = {
        row["name"]: row["pet_mean"] for row in rows("out/regions.tsv") if row["index"] == "900"
    }
    assert float(means["sub-01"]) > 0 and means["sub-02"] == "n/a"
    assert Path("out/sub-02/anat/sub-02_seg-myatlas_dseg.nii.gz").exists()
    assert "*_measure.nii.gz" in Path("out/.bidsignore").read_text()


def test_plot_regions_colours_each_region_where_it_lies(study):
    for seg, values, result in (
        ("parcels", {"ctx-lh-insula": 0, "ctx-lh-lateraloccipital": 1}, None),
        (study.atlas, {"Left back": 1, 2: np.nan}, None),
        ("quarters", {1: 1}, study.result),
    ):
        figure = voxopf.plot_regions(
            values, seg, result=result, cmap="autumn_r", vmin=0, vmax=1, label="$"
        )
        pictures = [axes.images[0].get_array() for axes in figure.axes[:4]]
        reds = [
            np.nonzero((own[..., 0] > 0.2) & (own[..., 1] == 0))[1] / own.shape[1]
            for own in pictures
        ]
        assert reds[0].mean() > 0.6 and not len(reds[2]) + len(reds[3]) and figure._repr_png_()
    with pytest.raises(voxopf.VoxopfError, match="no region 'insula'"):
        voxopf.plot_regions({"insula": 1})
