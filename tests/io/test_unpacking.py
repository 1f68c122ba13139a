import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import zarr
from numcodecs import Blosc, GZip, Zlib
from zarr.codecs import BytesCodec

from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.io.images import open_volume
from voxopf.io.unpacking import unpacked

SHAPE = (21, 13, 10)


LAYOUTS = [
    ("zyx", 2, {"dtype": "<i2", "compressors": Blosc()}),
    ("zyx", 2, {"dtype": "<i2", "compressors": Blosc(), "order": "F"}),
    ("xyz", 2, {"dtype": ">u2", "compressors": Zlib()}),
    ("yzx", 2, {"dtype": "<f4", "compressors": GZip()}),
    ("zyx", 3, {"dtype": "u2", "serializer": BytesCodec(endian="big")}),
    ("zyx", 3, {"dtype": "i2", "serializer": BytesCodec(endian="big"), "shards": (8, 5, 6)}),
]


@pytest.fixture(params=LAYOUTS)
def packed(request, rng, tmp_path):
    """Return a scaled Zarr image, and its values."""
    (order, version, options), values = request.param, rng.integers(100, size=SHAPE)
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=version)
    stored = values.transpose(["xyz".index(name) for name in order])
    group.create_array("0", shape=stored.shape, chunks=(4, 5, 6), **options)[:] = stored
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * 3}]}
    group.attrs["multiscales"] = [{"axes": [*order], "datasets": [level]}]
    volume = open_volume(tmp_path / "a.zarr")
    return replace(volume, data=replace(volume.data, slope=0.5, inter=3.0)), values / 2 + 3


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(limits, "IN_MEMORY_VOXELS", 100)


@pytest.mark.parametrize("most_in_memory", [100, 10**6])
def test_the_copy_holds_the_same_values(packed, tmp_path, monkeypatch, most_in_memory):
    monkeypatch.setattr(limits, "IN_MEMORY_VOXELS", most_in_memory)
    copy = unpacked(packed[0], Runner(3), tmp_path / "scratch")
    shutil.rmtree(tmp_path / "a.zarr")
    assert np.array_equal(copy.raw(boxes.whole(SHAPE)), packed[1])
    del copy
    assert not list(tmp_path.glob("scratch/*"))


def test_with_no_room_it_is_read_where_it_lies(packed, large, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    assert unpacked(packed[0], Runner(), tmp_path / "scratch") is packed[0]
    assert not list(tmp_path.glob("scratch/*"))


@pytest.mark.parametrize("damage", [lambda _: b"no chunk" * 5, lambda b: b[:-3], lambda _: b""])
def test_a_damaged_chunk_gets_one_line(packed, large, tmp_path, damage):
    chunk = max(path for path in tmp_path.glob("a.zarr/0/**/[0-9]*") if path.is_file())
    chunk.write_bytes(damage(chunk.read_bytes()))
    with pytest.raises(VoxopfError, match=r"a\.zarr(: cannot be read|.*: this chunk is damaged)"):
        unpacked(open_volume(tmp_path / "a.zarr"), Runner(2), tmp_path)
