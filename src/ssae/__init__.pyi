"""The public API. `__init__.py` reads this list, and so do type checkers and editors."""

from ._version import __version__ as __version__
from .codes.evaluation import Evaluation as Evaluation, evaluate as evaluate
from .errors import SSAEError as SSAEError
from .explaining.comparison import Comparison as Comparison, compare as compare
from .explaining.job import explain as explain
from .explaining.results import Explanation as Explanation, Feature as Feature
from .explorer.report import report as report
from .explorer.serving import serve as serve
from .llm.directions import Directions as Directions
from .llm.export import export as export
from .llm.sampling import SampleSummary as SampleSummary
from .model.base import SSAE as SSAE
from .model.context import Context as Context
from .model.encoded import EncodedTrace as EncodedTrace
from .moves.annotation import AnnotatedTrace as AnnotatedTrace, Annotation as Annotation, annotate as annotate
from .moves.job import fit_moves as fit_moves
from .moves.scores import MoveFit as MoveFit
from .moves.finding import Found as Found, find as find
from .moves.statistics import stats as stats
from .moves.tables import Statistics as Statistics
from .pipeline import run as run
from .probing.checking import Checked as Checked, check as check, first_errors as first_errors
from .probing.job import probe as probe
from .probing.results import Probing as Probing
from .steering.directions.job import directions as directions
from .steering.editor import StepEditor as StepEditor
from .steering.job import Steered as Steered, steer as steer
from .steering.sampling import sample as sample
from .store.job import encode as encode
from .store.tables import CodeStore as CodeStore
from .sweeping.job import sweep as sweep
from .sweeping.results import Sweep as Sweep
from .traces import Step as Step, Trace as Trace, make_trace as make_trace, read_traces as read_traces
from .training.job import train as train
from .voting.job import vote as vote
from .voting.results import Vote as Vote, Voting as Voting
