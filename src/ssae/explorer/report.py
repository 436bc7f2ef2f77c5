"""The report: one HTML file that needs no network and runs no script."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ssae.codes.evaluation import Evaluation
from ssae.codes.examples import Reconstruction
from ssae.codes.store import StoreInfo
from ssae.explaining.results import Explanation
from ssae.explorer.figures import taxonomy_figure, training_curves
from ssae.model.config import ModelConfig


@dataclass(frozen=True)
class Report:
    config: ModelConfig
    provenance: Mapping[str, Any]
    metrics: Sequence[Mapping[str, Any]]
    store: StoreInfo
    evaluation: Evaluation
    evaluated_on: str
    reconstructions: Sequence[Reconstruction]
    explanation: Explanation

    def html(self) -> str:
        templates = Environment(
            loader=PackageLoader("ssae.explorer"), autoescape=True, undefined=StrictUndefined
        )
        templates.filters["number"] = lambda value, spec=".3f": (
            "n/a" if value is None else format(value, spec)
        )
        target = self.provenance.get("inputs", {}).get("l1_target")
        curves = training_curves(self.metrics, target) if self.metrics else {}
        return templates.get_template("report.html").render(
            vars(self),
            curves={title: base64.b64encode(svg).decode() for title, svg in curves.items()},
            summary=self.explanation.summary,
            taxonomy=base64.b64encode(taxonomy_figure({"": self.explanation.summary.taxonomy})).decode(),
            live=sorted(
                (own for own in self.explanation if not own.dead), key=lambda own: (not own.role, -own.rate)
            ),
            dead=[own.number for own in self.explanation if own.dead],
        )
