from .api.change import Change as Change
from .api.change import measure_change as measure_change
from .api.functions import evaluate as evaluate
from .api.functions import segment_lazy as segment_lazy
from .api.functions import segment_volume as segment_volume
from .api.functions import train as train
from .api.many import segment_many as segment_many
from .api.model import Model as Model
from .api.model import load_model as load_model
from .api.plotting import plot_regions as plot_regions
from .api.result import Result as Result
from .api.result import load_result as load_result
from .core.errors import VoxopfError as VoxopfError
from .core.errors import VoxopfWarning as VoxopfWarning
from .io.libopf import read_libopf as read_libopf
from .opf.estimator import OPFClassifier as OPFClassifier
from .phantom.imaging import make_phantom as make_phantom
from .scores.overlap import Scores as Scores

__version__: str
