"""Input past these sizes is refused before anything is allocated. All are far above real use."""

EDGE = 16_384
VOXELS = 2**37
WHOLE_FILE_VOXELS = 2**30
"""This limit applies to formats that can only be read whole, such as MINC."""
CONNECTED_VOXELS = 2**27
"""This limit applies to work that follows connections: fMRI masks, and the box around strokes."""
CHANNELS = 8
CHUNKS = 200_000
CLASSES = 1_000
CODE = 65_535
SAMPLES = 20_000_000
MODEL_BYTES = 2**31

ANNOUNCED_VOXELS = 2**31
"""A larger scan is not refused, but a notice says how long it may take."""
IN_MEMORY_VOXELS = 20_000_000
"""A larger volume is not refused, but passes through scratch files."""
ONE_WORKER_VOXELS = 200_000_000
"""On a cluster, a larger scan is spread over the workers by chunks. A smaller one goes to one."""
