"""Sizes past which input is refused before anything is allocated. All are far above real use."""

EDGE = 16_384
VOXELS = 2**37
WHOLE_FILE_VOXELS = 2**30
"""For formats that can only be read whole, such as MINC."""
CONNECTED_VOXELS = 2**27
"""For work that follows connections: the masks for fMRI, and the box about nearby strokes."""
CHANNELS = 8
CHUNKS = 200_000
CLASSES = 1_000
CODE = 65_535
SAMPLES = 20_000_000
MODEL_BYTES = 2**31

ANNOUNCED_VOXELS = 2**31
"""No refusal: past this, a notice says how long a scan may take."""
IN_MEMORY_VOXELS = 20_000_000
"""No refusal: larger volumes pass through scratch files."""
