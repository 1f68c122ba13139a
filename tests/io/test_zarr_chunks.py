"""Chunks that are read directly, against Zarr's own reading."""

import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec

from voxopf.io.omezarr import ZarrArray

PLAIN = [
    (2, {}),
    (2, {"compressors": None, "dtype": ">u2", "fill_value": None}),
    (2, {"compressors": numcodecs.Zlib(), "chunk_key_encoding": {"name": "v2", "separator": "/"}}),
    (3, {}),
    (3, {"dtype": "f4", "fill_value": np.nan, "compressors": GzipCodec()}),
    (3, {"dtype": "u1", "compressors": None}),
    (3, {"serializer": BytesCodec(endian="big"), "compressors": [BloscCodec(), GzipCodec()]}),
]
OTHERS = [
    (2, {"order": "F"}),
    (2, {"filters": [numcodecs.Delta("<i2")]}),
    (3, {"shards": (1, 8, 10, 6)}),
    (3, {"filters": [TransposeCodec(order=(3, 2, 1, 0))]}),
    (3, {"compressors": Crc32cCodec()}),
]


@pytest.mark.parametrize(("version", "options"), PLAIN + OTHERS)
def test_any_part_is_what_zarr_reads(rng, tmp_path, version, options):
    group = zarr.open_group(tmp_path, mode="w", zarr_format=version)
    layout = {"shape": (1, 10, 13, 21), "chunks": (1, 4, 5, 6), "dtype": "i2", "fill_value": 7}
    group.create_array("levels/0", **layout | options)[0, :7] = rng.integers(99, size=(7, 13, 21))
    array = zarr.open_group(tmp_path, mode="r")["levels/0"]
    ours, expected = ZarrArray(array, tmp_path, (3, 1, 2)), array[0].transpose(2, 0, 1)
    assert bool(ours._files) == ((version, options) in PLAIN)
    some = [tuple(slice(*sorted(rng.integers(22, size=2))) for _ in "xyz") for _ in range(20)]
    for index in [..., np.s_[..., 3], np.s_[::2, -4:], np.s_[-5:, :99], np.s_[5:2], *some]:
        assert np.array_equal(ours[index], expected[index], equal_nan=True)
