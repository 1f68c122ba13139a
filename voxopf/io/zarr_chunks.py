"""Reading a Zarr array's chunk files directly, where they are plain.

Zarr spends a millisecond on each chunk, in one thread of its own that all callers share. That is
ten times as long as decompressing it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr

from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.core.errors import VoxopfError

_SELF_DESCRIBING = ("blosc", "gzip", "zstd")
"""Compressors of Zarr 3 that numcodecs undoes with no settings."""


@dataclass(frozen=True)
class ChunkFiles:
    """The chunks in ``folder``: arrays of ``dtype`` in C order, passed through ``compressors``."""

    folder: Path
    metadata: Any
    dtype: np.dtype
    compressors: tuple[numcodecs.abc.Codec, ...]

    def read(self, box: Box) -> np.ndarray:
        """``box`` has a slice for each of the array's axes."""
        edges, start = self.metadata.chunks, boxes.corner(box)
        values = np.full(boxes.size(box), self.metadata.fill_value or 0, self.dtype)
        for tile in boxes.tiles(boxes.between(start - start % edges, [s.stop for s in box]), edges):
            name = self.metadata.encode_chunk_key(tuple(boxes.corner(tile) // edges))
            try:
                content = (self.folder / name).read_bytes()
            except FileNotFoundError:  # It holds only the fill value.
                continue
            try:
                for compressor in reversed(self.compressors):
                    content = _decompressed(content, compressor)
                chunk = np.frombuffer(content, self.dtype).reshape(edges)
            except Exception as error:  # Each compressor fails in ways of its own.
                raise VoxopfError(
                    f"{self.folder / name}: this chunk is damaged or cut short; copy it again"
                ) from error
            part = boxes.clip(boxes.shift(tile, -start), values.shape)
            values[part] = chunk[boxes.shift(part, start - boxes.corner(tile))]
        return values


def _decompressed(content: bytes, compressor: numcodecs.abc.Codec) -> bytes:
    # Blosc trusts the length in its header, and makes up what is missing.
    if compressor.codec_id == "blosc" and len(content) < int.from_bytes(content[12:16], "little"):
        raise EOFError("a chunk is cut short")
    return compressor.decode(content)


def plain_chunks(array: zarr.Array, group_folder: Path) -> ChunkFiles | None:
    """None if the array has shards, filters or the like, which are left to Zarr."""
    metadata: Any = array.metadata
    dtype, compressors = np.dtype(array.dtype), array.compressors
    if metadata.zarr_format == 2:
        if array.filters or metadata.order != "C":
            return None
    else:
        first, *further = (codec.to_dict() for codec in metadata.codecs)
        if first["name"] != "bytes" or any(c["name"] not in _SELF_DESCRIBING for c in further):
            return None
        dtype = dtype.newbyteorder(first.get("configuration", {}).get("endian", "little"))
        compressors = tuple(numcodecs.get_codec({"id": codec["name"]}) for codec in further)
    return ChunkFiles(group_folder / array.path, metadata, dtype, compressors)
