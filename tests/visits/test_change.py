"""Visits are simulated from the realistic phantom, whose loss and new lesions are known."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from change import plant_loss, rescan, three_changes
from helpers import contents, record, rows, save, voxels
from scipy import ndimage
from scipy.spatial.transform import Rotation

import voxopf
from voxopf.cli.main import run
from voxopf.core.parallel import Runner
from voxopf.register import groupwise, halfway

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::voxopf.VoxopfWarning")]


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    """Three visits of a head at 2 mm, and the saved change of the first two."""
    folder, rng = tmp_path_factory.mktemp("Doe_Jane"), np.random.default_rng(0)
    image = voxopf.make_phantom(anatomy="human", voxel_size=2, noise=0, bias=0)[0]
    values, structures = (
        image.get_fdata(dtype="f4"),
        voxels(voxopf.segment_volume(image, structures=True).structures),
    )
    later, truth = plant_loss(values, structures, 0.03, 0.1)
    white, padding = np.median(values[structures == 2]), 6
    scans = [
        save(folder / f"{name}.nii.gz", rescan(np.pad(own, padding), white, rng), image.affine)
        for name, own in zip(
            "abc", (values, later, plant_loss(values, structures, 0.06, 0.1)[0]), strict=True
        )
    ]
    assert not run(
        [
            *map(
                str,
                [
                    "change",
                    *scans[:2],
                    "--subject",
                    "<b>",
                    "--days",
                    "10,740.5",
                    "-o",
                    folder / "out",
                ],
            )
        ]
    )
    saved = record(folder / "out/<b>_change.json")
    return SimpleNamespace(
        folder=folder, scans=scans, truth=truth, affine=image.affine, saved=saved
    )


def test_a_planted_loss_is_found_and_tabulated(person):
    visits, out = person.saved["visits"], person.folder / "out"
    assert three_changes([own["volumes_ml"] for own in visits]) == pytest.approx(
        person.truth, rel=0.25
    )
    assert [(own["name"], own["days"]) for own in visits] == [("a", 0), ("b", 730.5)]
    assert person.saved["flags"] == ["coarse_voxels"] and not any(
        visits[0]["change_percent"].values()
    )
    first, later = (row for row in rows(out / "change.tsv") if row["region"] == "brain")
    assert float(later["change_percent_a_year"]) == pytest.approx(
        visits[1]["change_percent"]["brain"] / 2, abs=1e-4
    )
    assert float(later["volume_ml"]) / float(first["volume_ml"]) == pytest.approx(
        1 + float(later["change_percent"]) / 100
    )
    assert "Smith SM" in (out / "methods.md").read_text("utf-8")
    assert "Change of &lt;b&gt;" in (out / "<b>_change.html").read_text("utf-8")
    assert not any(b"Doe_Jane" in content for content in contents(out).values())


def test_python_gives_the_same_in_either_order_and_saves_it(person, tmp_path):
    results = [voxopf.load_result(person.folder / f"out/{name}_dseg.json") for name in "ba"]
    change = voxopf.measure_change(results, threads=1)
    for region, there in person.saved["visits"][1]["change_percent"].items():
        assert (1 + there / 100) * (1 + change.change_percent[region] / 100) == pytest.approx(
            1, abs=1e-9
        )
    assert record(change.save(tmp_path))["visits"][0]["name"] == "b" and change.plot()._repr_png_()
    assert len(rows(tmp_path / "change.tsv")) == len(change.rows)


def test_a_scanners_drift_is_taken_from_the_skull_if_there_is_one(person):
    first, later = (voxopf.segment_volume(scan, structures=True) for scan in person.scans[:2])
    drifted = person.affine @ np.diag([1.01 ** (1 / 3)] * 3 + [1])
    change = voxopf.measure_change([first, (voxels(person.scans[1]), drifted)])
    assert change.change_percent["brain"] == pytest.approx(
        person.saved["visits"][1]["change_percent"]["brain"], abs=0.15
    )
    stripped = voxels(person.scans[1]) * voxels(later.mask), person.affine
    with pytest.warns(voxopf.VoxopfWarning, match="a scan is stripped"):
        assert (
            voxopf.measure_change([first, stripped]).info["visits"][1]["skull_scale_percent"]
            is None
        )


def test_a_third_visit_is_added_and_a_rerun_is_skipped(person, cli, refused):
    shutil.copytree(person.folder / "out", "out")
    own = {
        path: content for path, content in contents("out").items() if path.name[:2] in ("a_", "b_")
    }
    command = ("change", "--subject", "<b>", "-o", "out", *person.scans[:2])
    assert "its change is already there" in cli(*command, "--days", "0,730.5").err
    cli(*command, person.scans[2])
    losses = [visit["change_percent"]["brain"] for visit in record("out/<b>_change.json")["visits"]]
    assert (
        losses[2] == pytest.approx(2 * losses[1], rel=0.15)
        and own.items() <= contents("out").items()
    )
    assert "has the visit c" in refused(*command)
    cli("segment", person.scans[2], "-o", "out", "--overwrite", "--convention", "anatomy")
    assert all("out_of_date" in row["flags"] for row in rows("out/change.tsv"))


def test_overwriting_a_change_spares_its_visits_and_a_shared_visit_is_flagged(person, cli):
    shutil.copytree(person.folder / "out", "out")
    cli("segment", person.scans[0], "-o", "out", "--masks")
    cli("segment", person.scans[1], "-o", "out", "--seed", 1, "--overwrite")
    said = cli("change", *person.scans[:2], "--subject", "twin", "-o", "out", "--overwrite").err
    assert Path("out/a_desc-deepWM_mask.nii.gz").exists() and "error" not in said
    assert record("out/b_dseg.json")["settings"]["seed"] == 0
    assert "belongs to several subjects" in said
    assert all("shared_visit" in row["flags"] for row in rows("out/change.tsv"))


def test_results_of_plain_runs_serve_as_visits(person, cli):
    scans = [shutil.copy(scan, ".") for scan in person.scans[:2]]
    cli("segment", *scans, "-o", "out")
    cli("change", "out/a_dseg.json", "b", "--subject", "s", "-o", "out")
    assert (
        record("out/s_change.json")["visits"][1]["change_percent"]
        == person.saved["visits"][1]["change_percent"]
    )


def test_a_manifest_takes_dates_writes_none_and_lets_a_subject_fail_alone(person, cli):
    a, b, c = person.scans
    Path("list.csv").write_text(
        f"Subject;Image;Date\nx;{b};14.04.2021\ny;{c};01.01.2021\nx;{a};04.03.2021\n"
    )
    assert (
        "y: has only one visit"
        in cli("change", "--manifest", "list.csv", "-o", "out", status=1).err
    )
    assert [(own["name"], own["days"]) for own in record("out/x_change.json")["visits"]] == [
        ("a", 0),
        ("b", 41),
    ]
    texts = (content for path, content in contents("out").items() if path.suffix != ".gz")
    assert not any(b".04.2021" in text or b"2021-04" in text for text in texts)


def test_bids_orders_each_participants_sessions(person, cli):
    for session, scan in (("post", person.scans[1]), ("pre", person.scans[0])):
        save(
            f"study/sub-1/ses-{session}/anat/sub-1_ses-{session}_T1w.nii.gz",
            voxels(scan),
            person.affine,
        )
    Path("study/dataset_description.json").write_text("{}")
    command = ("bids", "study", "out", "participant", "--longitudinal", "--report")
    cli(*command)
    first, later = record("out/sub-1/sub-1_change.json")["visits"]
    assert first["name"] == "sub-1_ses-pre" and later["change_percent"]["brain"] < -1
    assert "sub-1/sub-1_change.html" in Path("out/index.html").read_text("utf-8")
    Path("study/sub-1/sub-1_sessions.tsv").write_text(
        "session_id\tacq_time\nses-post\t2021-01-11T08:00:00\nses-pre\t2021-01-01T09:00:00\n"
    )
    cli(*command)
    assert {row["days"] for row in rows("out/change.tsv")} == {"0", "10"}


def test_visits_that_cannot_be_compared_get_one_line(person, refused):
    a, b, _ = person.scans

    def cause(*more):
        return refused("change", "--subject", "s", "-o", "out", a, *more)

    assert "only one visit" in cause() and "given twice" in cause(a)
    assert "out of order" in cause(b, "--days", "5,0") and "but 1 days" in cause(b, "--days", "5")
    assert not Path("out").exists()
    assert "the same scan" in cause(save("copy.nii", voxels(a), person.affine))
    assert "different people" in cause(save("mirrored.nii", voxels(b)[::-1], person.affine))
    voxopf.make_phantom(anatomy="human", voxel_size=2, contrast=(1, 0.5, 0.3))[0].to_filename(
        "t2.nii"
    )
    assert "same contrast" in cause("t2.nii") and not Path("out/change.tsv").exists()


def test_lesions_that_came_grew_and_went_are_mapped(cli):
    image, truth = voxopf.make_phantom(
        anatomy="human", voxel_size=2, contrast=(0.15, 0.9, 0.75), noise=0, bias=0
    )
    t1 = voxopf.make_phantom(anatomy="human", voxel_size=2, noise=0, bias=0)[0]
    deep = np.argwhere(ndimage.binary_erosion(voxels(truth) == 3, iterations=3))
    deep = deep[deep[:, 2] > np.quantile(deep[:, 2], 0.6)]
    centres = deep[
        [deep[:, 1].argmin(), deep[:, 1].argmax(), deep[:, 0].argmin(), deep[:, 0].argmax()]
    ]
    distances = np.linalg.norm(np.indices(truth.shape).T - centres[:, None, None, None], axis=-1).T
    rng = np.random.default_rng(0)
    for name, radii in (("a", (0, 1.5, 2.5, 2.5)), ("b", (2.5, 3.2, 0, 2.5))):
        strength = ndimage.gaussian_filter((distances < radii).any(axis=-1).astype("f4"), 0.5)
        for kind, values in (
            ("", voxels(t1) * (1 - 0.3 * strength)),
            ("_flair", voxels(image) * (1 + 0.7 * strength)),
        ):
            noisy = np.abs(values + rng.normal(0, 0.015 * values.max(), values.shape))
            save(f"{name}{kind}.nii", noisy.astype("f4"), image.affine)
    flairs = ("--channel", "a_flair.nii", "--channel", "b_flair.nii")
    cli("change", "a.nii", "b.nii", *flairs, "--subject", "s", "-o", "out")
    found, later = (
        voxels("out/b_desc-lesionchange_dseg.nii.gz"),
        record("out/s_change.json")["visits"][1],
    )
    assert [{*found[distances[..., n] < 4].tolist()} - {0} for n in range(4)] == [
        {1},
        {2},
        {3},
        set(),
    ]
    assert later["new_lesion_count"] == 1 and later["new_lesions_ml"] == pytest.approx(
        (found == 1).sum() * 0.008
    )
    assert "new_lesion_count" in rows("out/change.tsv")[0]
    assert "Lesions from a to b" in Path("out/s_change.html").read_text("utf-8")
    said = cli("change", "a", "b", "--subject", "s", "-o", "out", status=1).err
    assert "the FLAIR of a is not given" in said and [*Path("out").glob("*lesionchange*")]
    cli("change", "a.nii", "b.nii", "--subject", "s", "-o", "out", "--overwrite")
    assert not [*Path("out").glob("*lesionchange*")]


@pytest.fixture
def texture(rng):
    values = ndimage.gaussian_filter(rng.normal(size=(44, 40, 42)), 2).astype("f4")
    return 1 + values / values.std() / 5


def test_the_half_way_alignment_recovers_an_affine(texture, rng):
    linear = Rotation.from_rotvec([0.02, -0.01, 0.03]).as_matrix() * [1.01, 1, 0.995]
    true = nib.affines.from_matvec(linear, [0.7, -0.4, 0.2])
    pair = [halfway.Picture(texture, np.eye(4)), halfway.Picture(1.1 * texture, true)]
    found = halfway.refine(pair, np.eye(4), rng.uniform(8, 32, (4000, 3)), may_stretch=True)
    assert np.allclose(found, true, atol=0.005)
    assert np.allclose(np.linalg.matrix_power(halfway.square_root(true), 2), true)


def test_a_groups_displacements_sum_to_zero_and_recover_a_shift(texture):
    images = [ndimage.shift(texture, (shift, 0, 0), mode="nearest") for shift in (-0.6, 0.1, 0.5)]
    found = groupwise.register_group(images, np.ones(texture.shape, bool), Runner())
    assert np.allclose(sum(found), 0, atol=1e-5)
    means = [own[10:-10, 10:-10, 10:-10].mean(axis=(0, 1, 2)) for own in found]
    assert np.allclose(means, [(-0.6, 0, 0), (0.1, 0, 0), (0.5, 0, 0)], atol=0.03)
