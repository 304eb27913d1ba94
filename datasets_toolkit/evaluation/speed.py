"""A detector's measured throughput and latency."""

from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.geometry.arrays import Floats

_PERCENTILES = (50, 90, 95, 99)


class Speed(NamedTuple):
    """The timings of one pass of a detector over a dataset.

    Attributes:
        detecting: (calls,) float64 seconds of each timed call of the detector.
        decoding: (images,) float64 seconds to decode each image file.
        warmup: The number of untimed calls before the pass.
        batch_size: The number of images in a call.
        synchronised: Whether each call waited for the device.

    Examples:
        >>> speed = Speed(np.array([0.25, 0.25]), np.array([0.25, 0.25]), 0, 1, False)
        >>> speed.fps, speed.fps_with_decoding, speed.latency_ms["p50"]
        (4.0, 2.0, 250.0)
    """

    detecting: Floats
    decoding: Floats
    warmup: int
    batch_size: int
    synchronised: bool

    @property
    def fps(self) -> float:
        """Images per second of detector time."""
        return _compute_rate(len(self.decoding), self.detecting.sum())

    @property
    def fps_with_decoding(self) -> float:
        """Images per second of detector and decoding time."""
        return _compute_rate(len(self.decoding), self.detecting.sum() + self.decoding.sum())

    @property
    def latency_ms(self) -> dict[str, float]:
        """The `mean`, `p50`, `p90`, `p95`, `p99` and `max` milliseconds of one call."""
        return _summarise_milliseconds(self.detecting)

    @property
    def decoding_ms(self) -> dict[str, float]:
        """The same statistics as `latency_ms`, of decoding one image."""
        return _summarise_milliseconds(self.decoding)

    def to_dict(self) -> dict[str, Any]:
        """Return the `speed` key of `dtk run --json`."""
        names = ("warmup", "batch_size", "synchronised", "fps", "fps_with_decoding")
        values = {name: getattr(self, name) for name in (*names, "latency_ms", "decoding_ms")}
        return {"images": len(self.decoding), "calls": len(self.detecting), **values}


def _compute_rate(image_count: int, seconds: float) -> float:
    return float(image_count / seconds) if seconds else float("nan")


def _summarise_milliseconds(seconds: Floats) -> dict[str, float]:
    percentiles = zip(_PERCENTILES, np.percentile(seconds, _PERCENTILES), strict=True)
    statistics = {"mean": seconds.mean(), **{f"p{rank}": value for rank, value in percentiles}}
    statistics["max"] = seconds.max()
    return {name: 1000 * float(value) for name, value in statistics.items()}
