"""The public API. `__init__.py` reads this list, and so do type checkers and editors."""

from ._version import __version__ as __version__
from .training.evaluation import Evaluation as Evaluation, evaluate as evaluate
from .errors import SSAEError as SSAEError
from .analysis.compare import Comparison as Comparison, compare as compare
from .features.explain import explain as explain
from .store.explanations.record import Explanation as Explanation, Feature as Feature
from .explorer.report import report as report
from .explorer.serving import serve as serve
from .steering.direction_set import Directions as Directions
from .steering.export import export as export
from .llm.sample import SampleSummary as SampleSummary
from .sae.model import SSAE as SSAE
from .backbone.context import Context as Context
from .sae.encoded import EncodedTrace as EncodedTrace
from .moves.annotate import AnnotatedTrace as AnnotatedTrace, Annotation as Annotation, annotate as annotate
from .moves.fit_moves import fit_moves as fit_moves
from .moves.teaching.audit import MarkAudit as MarkAudit
from .moves.teaching.mark import Mark as Mark
from .moves.teaching.teach import teach as teach
from .moves.scores import MoveFit as MoveFit
from .analysis.discovery.discover import discover as discover
from .analysis.discovery.record import Discovery as Discovery
from .analysis.find import Found as Found, find as find
from .analysis.stats import stats as stats
from .analysis.stats_tables import Statistics as Statistics
from .analysis.table import table as table
from .pipeline import RunSummary as RunSummary, run as run
from .checking.check import Checked as Checked, check as check, first_errors as first_errors
from .checking.probe import probe as probe
from .checking.probes.probing import Probing as Probing
from .steering.directions.fit_directions import directions as directions
from .features.editing.editor import StepEditor as StepEditor
from .features.editing.steer import Steered as Steered, steer as steer
from .llm.sample import sample as sample
from .store.encode import encode as encode
from .store.tables import CodeStore as CodeStore
from .steering.settling.settle import settle as settle
from .steering.settling.settling import Settling as Settling
from .steering.sweeps.sweep import sweep as sweep
from .steering.sweeps.sweep_results import Sweep as Sweep
from .traces import Step as Step, Trace as Trace, make_trace as make_trace, read_traces as read_traces
from .training.train import train as train
from .checking.voting.vote import vote as vote
from .checking.voting.votes import Vote as Vote, Voting as Voting
