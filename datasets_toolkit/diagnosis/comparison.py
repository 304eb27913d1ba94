"""Compares two models on one ground truth, with a paired bootstrap over the images."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from datasets_toolkit.diagnosis.bootstrap import Resampler, compute_image_weights
from datasets_toolkit.diagnosis.result import build_records
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.evaluation.summary import compute_ratio, list_metrics
from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema import Problem
from datasets_toolkit.schema.flatten import HtmlTablesMixin
lazy from datasets_toolkit.schema.catalogue import diagnosis as catalogue

MAX_RESAMPLES = 20_000
_RESAMPLES_PER_BLOCK = 32


class Bootstrap(NamedTuple):
    """The settings of a paired bootstrap. The field names are JSON keys.

    Attributes:
        resamples: The number of resamples, from 1 to 20,000.
        seed: The random seed, >= 0.
        confidence: The confidence level of every interval, > 0 and < 1.
    """

    resamples: int
    seed: int
    confidence: float

    def validate(self) -> None:
        """Raise `UsageError` if a field is outside its range."""
        if not 1 <= self.resamples <= MAX_RESAMPLES:
            raise catalogue.INVALID_RESAMPLE_COUNT.make_error(
                max_resamples=MAX_RESAMPLES, value=self.resamples
            )
        if not self.seed >= 0:
            raise catalogue.INVALID_SEED.make_error(value=self.seed)
        if not 0 < self.confidence < 1:
            raise catalogue.INVALID_CONFIDENCE_LEVEL.make_error(value=self.confidence)

    def compute_interval(self, differences: Floats) -> tuple[float, float]:
        """Compute the percentile interval at level `confidence`.

        Args:
            differences: (resamples,) float64. NaN values are excluded.

        Returns:
            The lower and upper bound. Both are NaN if no value remains.

        Examples:
            >>> Bootstrap(101, seed=0, confidence=0.5).compute_interval(np.arange(101.0))
            (25.0, 75.0)
        """
        defined_differences = differences[~np.isnan(differences)]
        if not len(defined_differences):
            return np.nan, np.nan
        quantiles = [(1 - self.confidence) / 2, (1 + self.confidence) / 2]
        low, high = np.quantile(defined_differences, quantiles)
        return float(low), float(high)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(HtmlTablesMixin):
    """The result of `compare`. Every difference is model B's metric minus model A's.

    Attributes:
        a: The evaluation of model A.
        b: The evaluation of model B.
        bootstrap: The number of resamples, the seed and the confidence level.
        resampled: For "AP" and each named IoU threshold, such as "AP50": (resamples,) float64,
            the difference in each resample.
        class_intervals: (ground-truth classes, 2) float64 bounds of each class's AP difference.
        problems: The warnings and notices of both evaluations, after any `no-verdict` error.

    Examples:
        A model does not differ from itself in any resample:

        >>> path = "fixtures/example/detections.json"
        >>> comparison = dtk.compare("fixtures/example/instances.json", path, path, resamples=20)
        >>> comparison.difference, comparison.interval, comparison.b_wins
        (0.0, (0.0, 0.0), 0.0)
        >>> comparison.resampled["AP50"].shape
        (20,)
        >>> [record["name"] for record in comparison.categories]
        ['circle', 'square', 'triangle']
    """

    a: Evaluation
    b: Evaluation
    bootstrap: Bootstrap
    resampled: dict[str, Floats]
    class_intervals: Floats
    problems: tuple[Problem, ...]

    @staticmethod
    def from_evaluations(
        a: Evaluation, b: Evaluation, bootstrap: Bootstrap, problems: tuple[Problem, ...]
    ) -> Comparison:
        """Evaluate both models on the same resamples, so that their shared variance cancels.

        Args:
            a: The evaluation of model A.
            b: The evaluation of model B, with the same ground truth and protocol.
            bootstrap: Validated settings.
            problems: The problems to store in the result.

        Returns:
            The comparison.

        Raises:
            UsageError: If an evaluation has no match table (`no-comparison`).
        """
        if a.inputs is None or b.inputs is None or a.matches is None or b.matches is None:
            raise catalogue.COMPARISON_UNAVAILABLE.make_error(protocol=a.protocol)
        resampler_a, resampler_b = Resampler(a.inputs, a.matches), Resampler(b.inputs, b.matches)
        class_count = len(a.inputs.truth.categories)

        def compute_block_differences(start: int) -> tuple[Floats, Floats]:
            """Return the mean AP differences: (thresholds, block) and (classes, block)."""
            resample_indices = range(start, min(start + _RESAMPLES_PER_BLOCK, bootstrap.resamples))
            image_weights = compute_image_weights(
                resampler_a.image_count, bootstrap.seed, resample_indices
            )
            differences = (
                resampler_b.compute_ap(image_weights)[:, :class_count]
                - resampler_a.compute_ap(image_weights)[:, :class_count]
            )
            defined_class_counts = np.count_nonzero(~np.isnan(differences), axis=1)
            class_means = compute_ratio(np.nansum(differences, axis=1), defined_class_counts)
            return class_means, differences.mean(axis=0)

        block_starts = range(0, bootstrap.resamples, _RESAMPLES_PER_BLOCK)
        blocks = map_ordered(compute_block_differences, block_starts)
        by_threshold, by_class = (np.hstack(arrays) for arrays in zip(*blocks, strict=True))
        resampled = {
            name: by_threshold.mean(axis=0) if threshold is None else by_threshold[threshold]
            for name, is_recall, threshold, area_range, _ in list_metrics(a.rules)
            if not is_recall and area_range == 0
        }
        if _has_mismatch(problems):
            problems = (catalogue.NO_VERDICT.report(), *problems)
        return Comparison(
            a=a,
            b=b,
            bootstrap=bootstrap,
            resampled=resampled,
            class_intervals=np.reshape(list(map(bootstrap.compute_interval, by_class)), (-1, 2)),
            problems=problems,
        )

    @property
    def difference(self) -> float:
        """B's mAP minus A's, on the whole ground truth."""
        return self.b.metrics["AP"] - self.a.metrics["AP"]

    @property
    def interval(self) -> tuple[float, float]:
        """The lower and upper bound of the confidence interval of `difference`."""
        return self.bootstrap.compute_interval(self.resampled["AP"])

    @property
    def verdict(self) -> Literal["a", "b", "tie"] | None:
        """The model with the significantly higher mAP, or "tie" if `interval` includes 0.

        None if the ground truth has no objects, or if a model has a `likely-mismatch`: its mAP
        then measures the format of its file.
        """
        low, high = self.interval
        if np.isnan(low) or _has_mismatch(self.problems):
            return None
        return "b" if low > 0 else "a" if high < 0 else "tie"

    @property
    def b_wins(self) -> float:
        """The fraction of the resamples in which B has a strictly higher mAP."""
        return float(np.mean(self.resampled["AP"] > 0))

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """Each metric's `a`, `b`, `difference`, `low` and `high`.

        The interval bounds `low` and `high` are NaN for a metric that is not in `resampled`.
        """
        metrics = {}
        for name, a in self.a.metrics.items():
            b = self.b.metrics[name]
            low, high = self.bootstrap.compute_interval(self.resampled.get(name, np.zeros(0)))
            metrics[name] = {"a": a, "b": b, "difference": b - a, "low": low, "high": high}
        return metrics

    @property
    def categories(self) -> list[dict[str, Any]]:
        """Each ground-truth class's `id`, `name`, `objects` and AP, with the keys of `metrics`."""
        truth_rows, classes = slice(len(self.class_intervals)), self.a.classes
        a, b = self.a.by_class["AP"][truth_rows], self.b.by_class["AP"][truth_rows]
        ids = np.full(len(a), None) if classes.id is None else classes.id[truth_rows]
        object_counts = self.a.by_class["objects"][truth_rows]
        low, high = self.class_intervals.T
        return build_records(
            {"id": ids, "name": classes.name[truth_rows], "objects": object_counts}
            | {"a": a, "b": b, "difference": b - a, "low": low, "high": high}
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON document of `dtk compare --json`, without its `problems`."""
        return {
            "protocol": self.a.protocol,
            "task": self.a.task,
            **self.bootstrap._asdict(),
            "difference": self.difference,
            "interval": list(self.interval),
            "b_wins": self.b_wins,
            "verdict": self.verdict,
            "metrics": self.metrics,
            "categories": self.categories,
        }

    def __repr__(self) -> str:
        ap_text = f"AP {self.a.metrics['AP']:.4f} to {self.b.metrics['AP']:.4f}"
        low, high = self.interval
        return f"<Comparison: {ap_text}, {self.difference:+.4f} ({low:+.4f} to {high:+.4f})>"


def _has_mismatch(problems: tuple[Problem, ...]) -> bool:
    return any(problem.code == "likely-mismatch" for problem in problems)
