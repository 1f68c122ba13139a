import os
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import nibabel as nib
import numpy as np
import pytest
from helpers import save, voxels

import voxopf
from voxopf.anatomy import inference, network
from voxopf.cli.main import run


@pytest.fixture(scope="session", autouse=True)
def remembered_anatomy():
    """Hundreds of tests segment the same few scans. The network looks at each once, upright."""
    known = {}

    def find_once(image, grid, runner, insist):
        key = hash((image.tobytes(), repr(grid), insist, network.current().id))
        if key not in known:
            for old in [k for k, anatomy in known.items() if anatomy][:-10]:
                del known[old]
            known[key] = inference.infer_anatomy(image, grid, runner, insist, may_rotate=False)
        known[key] = known.pop(key)  # The last used go last.
        return known[key]

    with inference.supplied_by(find_once):
        yield


@pytest.fixture
def fresh_anatomy():
    """The network really runs, with that test's runner, and tries the other orientations."""
    with inference.supplied_by(inference.infer_anatomy):
        yield


@pytest.fixture
def unrecognised():
    """No anatomy is found, which spares the network looking at procedural heads in vain."""
    with inference.supplied_by(lambda *_: None):
        yield


@pytest.fixture(scope="session")
def human(tmp_path_factory):
    """The realistic phantom at 2 mm, its truth, and its result with every map."""
    image, truth = voxopf.make_phantom(anatomy="human", voxel_size=2, noise=2)
    path = save(tmp_path_factory.mktemp("human") / "human.nii.gz", voxels(image), image.affine)
    result = voxopf.segment_volume(path, structures=True, masks=True, pve=True, probabilities=True)
    values = voxels(image).astype(float)
    values.flags.writeable = False
    return SimpleNamespace(
        values=values,
        truth=voxels(truth),
        affine=image.affine,
        path=path,
        result=result,
        labels=voxels(result.labels),
    )


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    """The realistic phantom at 3 mm, which takes the default route."""
    return small_scan(tmp_path_factory, anatomy="human")


@pytest.fixture(scope="session")
def procedural(tmp_path_factory):
    """It is not recognised as a brain, so it goes by intensity."""
    return small_scan(tmp_path_factory)


def small_scan(tmp_path_factory, **options):
    """A head, the same stripped, its truth, and the stripped scan's labels."""
    image, truth = voxopf.make_phantom(shape=(60, 72, 60), voxel_size=3, seed=7, **options)
    head, codes, affine = voxels(image), voxels(truth), image.affine
    values, folder = head * (codes > 0), tmp_path_factory.mktemp("scan")
    for array in (head, codes, values):
        array.flags.writeable = False
    path = save(folder / "brain.nii.gz", values, affine)
    return SimpleNamespace(
        head=head,
        values=values,
        truth=codes,
        affine=affine,
        path=path,
        head_path=save(folder / "head.nii.gz", head, affine),
        truth_path=save(folder / "truth.nii.gz", codes, affine),
        labels=voxels(voxopf.segment_volume(nib.load(path)).labels),
    )


@pytest.fixture(scope="session")
def model_path(scan, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    voxopf.train(scan.path, scan.truth_path, z1=600, z2=4000).save(path)
    return path


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, from the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        capsys.readouterr()
        found = run([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return call


@pytest.fixture
def refused(cli):
    """Run a command line that must fail, and return its one line of error."""

    def call(*arguments, status=1):
        lines = cli(*arguments, status=status).err.splitlines()
        assert [line.startswith("error: ") for line in lines].index(True) == len(lines) - 1
        return lines[-1]

    return call


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("VOXOPF_DATA", ""))
    if not (folder / "brainweb").is_dir():
        pytest.skip("VOXOPF_DATA does not name the data folder")
    return folder.absolute()
