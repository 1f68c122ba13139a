"""These are groups of the network's classes. "csf" is all else inside the skull, dura included."""

VENTRICLES = ("lateral_ventricle", "third_ventricle", "fourth_ventricle")
CORTICES = ("cortex", "cerebellar_cortex", "hippocampus", "amygdala")
NUCLEI = ("thalamus", "caudate", "putamen", "pallidum", "accumbens")
WHITE = ("white_matter", "cerebellar_white_matter")
STEM = ("brainstem", "ventral_diencephalon")
MIXED_WHITE = (*STEM, "lesion")
"""These classes count as white matter by convention, though much of them looks grey."""
BRAIN_TISSUE = (*CORTICES, *NUCLEI, *WHITE, *MIXED_WHITE)
