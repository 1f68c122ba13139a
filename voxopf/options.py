"""This module declares every option once. Flags, checks and records derive from these fields.

The module must stay quick to import, so that the command line starts quickly.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

from voxopf.core import limits
from voxopf.core.errors import UsageError
from voxopf.io import names
from voxopf.labels import schemes

MASKS = ("auto", "nonzero", "extract", "truth", "none")
MASK = "auto"
SPACE = "MNI152NLin2009cAsym"
TARGETS = ("tissues", "lesions", "regions")


@dataclass(frozen=True)
class Declaration:
    """A declaration describes an option. Without a ``metavar``, the option's flag takes no value.

    ``parse`` checks a value that is not among ``choices`` or ``between`` two whole numbers.
    ``needs_anatomy`` is the option's value that needs anatomy. An ``extra`` only adds files to a
    result. ``modules`` declare the products that the option asks for. An option that ``is_file``
    can be repeated, and its value maps each file's stem to the file. If that file
    ``is_of_one_scan``, a manifest can give it in a column named OPTION_STEM.
    """

    section: str
    metavar: str | None
    help: str
    choices: tuple[str, ...] = ()
    between: tuple[int, int] | None = None
    parse: Callable[[Any], object] | None = None
    needs_anatomy: object = None
    extra: bool = False
    modules: tuple[str, ...] = ()
    is_file: bool = False
    is_of_one_scan: bool = False

    def checked(self, name: str, value: Any) -> object:
        if self.is_file:
            return _by_stem(name, value) or None
        if self.choices and value not in self.choices:
            raise UsageError(f"{name} cannot be {value!r}; use {', '.join(self.choices)}")
        if self.between:
            least, most = self.between
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                mend = f"use a whole number, {least} to {most:,}"
                raise UsageError(f"{name} cannot be {value!r}; {mend}")
            return int(value)
        return self.parse(value) if self.parse else value if self.metavar else switch(name, value)


class ProductInput(NamedTuple):
    """A product's input has an opened ``value``, the ``files`` that it came from, and a digest.

    The digest is True for an image in memory.
    """

    value: Any
    digest: str | bool
    files: tuple[Path, ...] = ()


def _by_stem(name: str, value: Any) -> dict[str, Any]:
    """Return one source, a list of them or a dictionary of them, by the stems of their names."""
    if isinstance(value, Mapping):
        return {str(stem): source for stem, source in value.items()}
    is_array_and_affine = isinstance(value, tuple) and hasattr((*value, 0)[0], "dtype")
    found: dict[str, Any] = {}
    for source in value if isinstance(value, list | tuple) and not is_array_and_affine else [value]:
        is_path = isinstance(source, str | os.PathLike)
        file = source if is_path else getattr(source, "get_filename", lambda: None)()
        stem = names.stem(Path(file)).removesuffix(".npz") if file else name
        if stem in found:
            raise UsageError(f"{flag(name)} is given two that are called '{stem}'; rename one")
        found[stem] = source
    return found


def switch(name: str, value: Any) -> bool:
    """Return a switch's value. Text is refused, since even "false" would count as true."""
    if value is not None and (isinstance(value, str | bytes) or value not in (True, False)):
        raise UsageError(f"{name} cannot be {value!r}; use True or False")
    return bool(value)


def option(default: object, section: str, metavar: str | None, help: str, **how: Any) -> Any:
    return field(default=default, metadata={"option": Declaration(section, metavar, help, **how)})


def extra(help: str) -> Any:
    """Declare a switch that adds files to a result, and leaves its labels as they are."""
    return option(False, "Outputs", None, help, extra=True)


def product(modules: str, help: str, metavar: str | None = None, **how: Any) -> Any:
    """Register the ``PRODUCTS`` of some modules, and declare the option that asks for them.

    The modules are named and not imported, so that ``--help`` stays quick.
    """
    default = None if metavar else False
    section = "Inputs" if how.get("is_file") else "Outputs"
    return option(default, section, metavar, help, extra=True, modules=(*modules.split(),), **how)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    """Values are checked when they are given, and None stands for the default."""

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {f.name: f.metadata["option"] for f in fields(cls) if f.metadata}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Return the options among a command's flags or a function's arguments, ignoring others."""
        return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})

    def __post_init__(self) -> None:
        declarations = self.declarations()
        for own in fields(self):
            if (value := getattr(self, own.name)) is None:
                value = own.default
            elif own.name in declarations:
                value = declarations[own.name].checked(own.name, value)
            object.__setattr__(self, own.name, value)


def parse_tissues(tissues: str | Sequence[str]) -> tuple[str, ...]:
    """Return the sorted class names in a text such as ``"gm,wm"``, or in a list of names."""
    parts = tissues.split(",") if isinstance(tissues, str) else tissues
    names = {schemes.class_name(part) for part in parts if part.strip()}
    if not names:
        raise UsageError("tissues is empty; name some, as in gm,wm")
    return tuple(sorted(names))


def _space(text: str) -> str:
    if str(text).lower() not in ("mni", SPACE.lower()):
        raise UsageError(f"space cannot be {text!r}; voxopf has only {SPACE}, or mni for short")
    return SPACE


def _scheme(text: str) -> str:
    schemes.parse(str(text))
    return text


@dataclass(frozen=True)
class Training(Options):
    """These options say how a model is trained."""

    method: str = option(
        "standard", "Training", "NAME", "The features", choices=("paper", "standard", "context")
    )
    classifier: str = option(
        "opf", "Training", "NAME", "The classifier", choices=("opf", "svm", "forest")
    )
    kernel: str = option("rbf", "Training", "NAME", "The SVM's", choices=("rbf", "linear", "poly"))
    zero_label: str = option(
        "unlabelled",
        "Training",
        "KIND",
        "0 inside the mask; by default unlabelled, but background for regions",
        choices=("unlabelled", "background"),
    )
    z1: int | None = option(
        None, "Training", "N", "Samples to train on", between=(2, limits.SAMPLES)
    )
    z2: int | None = option(
        None, "Training", "N", "Samples to learn from", between=(0, limits.SAMPLES)
    )
    iterations: int = option(10, "Training", "N", "Rounds of learning, or 0", between=(0, 1000))
    seed: int = option(0, "Training", "N", "Decides every random choice", between=(0, 2**63 - 1))
    label_scheme: str | None = option(
        None,
        "Inputs",
        "SCHEME",
        'The labels\' codes: fast, bids, brainweb, freesurfer and others, or "1=CSF,2=GM,3=WM"',
        parse=_scheme,
    )


@dataclass(frozen=True)
class Settings(Options):
    """The settings are all that decides a job's outputs, apart from each scan's own files.

    ``given`` holds the opened files of the options that name some, under OPTION:STEM.
    """

    training: Training = Training()
    given: Mapping[str, ProductInput] | None = field(default=None, compare=False)
    tissues: tuple[str, ...] | None = option(
        None, "Inputs", "NAMES", "Only these classes, as in gm,wm", parse=parse_tissues
    )
    truth_scheme: str | None = option(None, "Inputs", "SCHEME", "The truth's codes", parse=_scheme)
    probabilities: bool = extra("Write a probability map for each class")
    pve: bool = product("voxopf.products.fractions", "Write partial-volume fractions")
    save_corrected: bool = product(
        "voxopf.products.corrected", "Write the corrected image and its bias"
    )
    structures: bool = product(
        "voxopf.products.structures", "Write a map of structures", needs_anatomy=True
    )
    masks: bool = product("voxopf.products.fmri_masks", "Write masks for fMRI", needs_anatomy=True)
    lesions: bool = product(
        "voxopf.products.lesions", "Write a map of white-matter lesions", needs_anatomy=True
    )
    space: str | None = product(
        "voxopf.products.template_fractions",
        f"Register to a template: {SPACE}, or mni for short",
        "SPACE",
        parse=_space,
        needs_anatomy=SPACE,
    )
    parcels: bool = product(
        "voxopf.products.parcels voxopf.products.template_thickness",
        "Write cortical parcels and thickness",
        needs_anatomy=True,
    )
    model: Mapping[str, Any] | None = product(
        "voxopf.products.regions",
        "A model from 'voxopf train'; repeatable",
        "FILE",
        is_file=True,
        needs_anatomy=True,
    )
    atlas: Mapping[str, Any] | None = product(
        "voxopf.products.atlas",
        "A label map in the template's space; repeatable",
        "MAP",
        is_file=True,
        needs_anatomy=True,
    )
    measure: Mapping[str, Any] | None = product(
        "voxopf.products.measured",
        "A PET, FA or other map of the head, to measure in each region; repeatable",
        "IMAGE",
        is_file=True,
        is_of_one_scan=True,
        needs_anatomy=True,
    )
    report: bool = extra("Write an HTML page a scan")
    format: str = option("nifti", "Outputs", "KIND", "Of the maps", choices=("nifti", "zarr"))
    bids_order: bool = False
    priors: str = option("auto", "Anatomy", "WHEN", "Use anatomy", choices=("auto", "on", "off"))
    convention: str | None = option(
        None,
        "Anatomy",
        "KIND",
        "Label as FAST does (the tissues' default), or as experts do (the template maps' default)",
        choices=("appearance", "anatomy"),
        needs_anatomy="anatomy",
    )
    keep_abnormal: bool = option(
        False, "Anatomy", None, "Label a mass or cavity as tissue, and do not leave it out"
    )

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        return super().of({**values, "training": Training.of(values), "given": None})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.priors == "off" and self.anatomy_needed_for:
            raise UsageError(f"{self.anatomy_needed_for} needs anatomy; leave out --priors off")

    @property
    def tissue_convention(self) -> str:
        return self.convention or "appearance"

    @property
    def template_convention(self) -> str:
        """Return anatomy by default: by appearance much putamen is WM, which mimics atrophy."""
        return self.convention or "anatomy"

    @property
    def anatomy_needed_for(self) -> str:
        """Return the given flags that cannot be honoured without anatomy, as text."""
        declared, flags = self.declarations(), []
        for key, value in (vars(self) | self.extras).items():
            name = key.partition(":")[0]
            needs = name in declared and declared[name].needs_anatomy
            if needs and (name != key or value == needs):
                flags.append(flag(name) if needs is True else f"{flag(name)} {needs}")
        return " and ".join(dict.fromkeys(flags))

    @property
    def plain(self) -> dict[str, object]:
        """Return the values of all the options that name no file."""
        return {n: getattr(self, n) for n, own in self.declarations().items() if not own.is_file}

    @property
    def extras(self) -> dict[str, object]:
        """Return the options that only add files, for a record. A digest stands for a file."""
        declared = self.declarations()
        values = {name: value for name, value in self.plain.items() if declared[name].extra}
        return values | {key: own.digest for key, own in (self.given or {}).items()}

    def with_inputs(self, inputs: Mapping[str, ProductInput]) -> Self:
        return replace(self, given={**(self.given or {}), **inputs})

    def input(self, key: str) -> Any:
        """Return the opened input of a product, or None if it was not given."""
        return self.given[key].value if self.given and key in self.given else None

    @property
    def files(self) -> dict[str, list[Path]]:
        """Return the products' input files, by what a record calls them."""
        return {key.replace(":", " "): [*own.files] for key, own in (self.given or {}).items()}


@dataclass(frozen=True)
class Running(Options):
    """These options say how a job is run. None of them changes a result."""

    chunk: int = option(128, "Running", "N", "A chunk's edge, in voxels", between=(1, limits.EDGE))
    threads: int | None = option(None, "Running", "N", "By default, one a core", between=(1, 4096))
    scheduler: str | None = option(None, "Running", "ADDRESS", "A Dask scheduler to run on")
    scratch: str | os.PathLike[str] | None = option(
        None, "Running", "DIR", "For large volumes' temporary files; else the output's"
    )


@dataclass(frozen=True)
class Scanner(Options):
    """A scanner images a phantom. ``noise`` and ``bias`` are percentages, as in BrainWeb."""

    noise: float = 3.0
    bias: float = 20.0
    contrast: Sequence[float] = (0.28, 0.74, 1.0)
    stripped: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        switch("stripped", self.stripped)
        if not (0 <= self.noise <= 100 and 0 <= self.bias <= 150 and self.seed >= 0):
            raise UsageError("noise runs from 0 to 100 %, bias from 0 to 150 %, and seeds from 0")
        if len(self.contrast) != 3 or not all(0 <= signal <= 4 for signal in self.contrast):
            raise UsageError("contrast takes the signals of CSF, GM and WM, each from 0 to 4")


def select(wanted: tuple[str, ...] | None, known: tuple[str, ...], owner: str) -> tuple[str, ...]:
    """Return the ``known`` classes that are ``wanted``, in the order of ``known``."""
    for name in wanted or ():
        if name not in known:
            raise UsageError(f"{owner} has no class '{name}'; it has {', '.join(known)}")
    return tuple(name for name in known if wanted is None or name in wanted)


def output_codes(codes: dict[str, int], bids_order: bool) -> dict[str, int]:
    """Return a model's codes, or those of BIDS if they are asked for and it has only tissues."""
    if bids_order and {*codes} <= {*schemes.BIDS, schemes.BACKGROUND}:
        return {name: schemes.BIDS.get(name, 0) for name in codes}
    return codes
