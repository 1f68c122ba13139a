"""Making and reading small files."""

import csv
import gzip
import json
import signal
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy.io import netcdf_file

VOXOPF = [sys.executable, "-m", "voxopf"]
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or terminals")


def voxels(image):
    return np.asarray((nib.load(image) if isinstance(image, str | Path) else image).dataobj)


def canonical(image):
    return voxels(nib.as_closest_canonical(image))


def save(path, values, affine):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(values, affine, dtype=values.dtype), path)
    return Path(path)


def dice(one, other):
    pairs = ((one == code, other == code) for code in (1, 2, 3))
    return np.array([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])


def record(path):
    return json.loads(Path(path).read_text("utf-8"))


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def content(path):
    """Inflated, since one gzip of the same bytes may differ from the next."""
    data = Path(path).read_bytes()
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def contents(folder):
    return {p.relative_to(folder): content(p) for p in Path(folder).rglob("*") if p.is_file()}


def _minc_axes(affine):
    for axis in (2, 1, 0):
        attributes = {"step": affine[axis, axis], "start": affine[axis, 3], "spacing": b"regular__"}
        yield axis, "xyz"[axis] + "space", attributes


def save_minc1(path, values, affine):
    with netcdf_file(path, "w") as file:
        for axis, name, attributes in _minc_axes(affine):
            file.createDimension(name, values.shape[axis])
            variable = file.createVariable(name, "i", ())
            for key, value in attributes.items():
                setattr(variable, key, value)
        image = file.createVariable("image", "h", ("zspace", "yspace", "xspace"))
        image[:], image.signtype, image.valid_range = values.T, b"signed__", np.array([0.0, 4095])
        for name, value in (("image-min", 0), ("image-max", 4095)):
            file.createVariable(name, "d", ("zspace",))[:] = value


def save_minc2(path, values, affine):
    import h5py

    with h5py.File(path, "w") as file:
        for axis, name, attributes in _minc_axes(affine):
            dimension = file.create_dataset(f"minc-2.0/dimensions/{name}", data=0)
            dimension.attrs.update(
                attributes, length=values.shape[axis], spacing=np.bytes_("regular__")
            )
        image = file.create_dataset("minc-2.0/image/0/image", data=values.T)
        image.attrs.update(dimorder=np.bytes_("zspace,yspace,xspace"), valid_range=[0.0, 4095])
        for name, value in (("image-min", 0.0), ("image-max", 4095.0)):
            file.create_dataset(f"minc-2.0/image/0/{name}", data=value)


def save_libopf(path, features, labels):
    table = np.column_stack([np.arange(len(labels)), labels, features.astype("<f4").view("<i4")])
    header = [len(labels), labels.max(), features.shape[1]]
    np.concatenate([header, table.ravel()]).astype("<i4").tofile(path)


def written_maps(result):
    return {key: volume for key, volume in result._maps.items() if key.name}
