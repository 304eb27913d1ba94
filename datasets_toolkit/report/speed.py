"""Tables of a detector's throughput and latency."""

from collections.abc import Iterator

from datasets_toolkit.report.table import Cell, Table
lazy from datasets_toolkit.evaluation.speed import Speed


def build_speed_blocks(speed: Speed) -> Iterator[Table | str]:
    """Yield the timings that `dtk run` prints: FPS, and latency in milliseconds."""
    sync_text = "synchronised" if speed.synchronised else "not synchronised (a GPU needs --sync)"
    yield (
        f"FPS {speed.fps:,.2f} in the detector, {speed.fps_with_decoding:,.2f} with decoding\n"
        f"Batch size {speed.batch_size:,}, warm-up {speed.warmup:,}, {sync_text}"
    )
    rows: list[list[Cell]] = [
        ["detector call", len(speed.detecting), *speed.latency_ms.values()],
        ["image decoding", len(speed.decoding), *speed.decoding_ms.values()],
    ]
    yield Table("", ["latency (ms)", "count", *speed.latency_ms], rows, ".2f")
