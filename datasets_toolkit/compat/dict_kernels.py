"""Compiled loops over pycocotools' dictionaries. Callers validate shapes and indices."""

from typing import Any

import cython

if not cython.compiled:
    import numpy as np
    from numpy.typing import NDArray

    Longs = NDArray[np.int64]
    OutDoubles = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
    OutRows = NDArray[np.int32]
else:
    Longs = cython.typedef(cython.const[cython.longlong][::1])
    OutDoubles = cython.typedef(cython.double[::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])
    OutRows = cython.typedef(cython.int[::1])

_NAN = cython.declare(cython.double, float("nan"))


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _encode_value(codes: dict[Any, int], value: Any) -> cython.int:
    """Dictionary-encode `value`, adding it to `codes` with the next code if it is new."""
    code = codes.get(value)
    if code is None:
        code = codes[value] = len(codes)
    return code


def collect_image_ids(records: list[Any]) -> set[Any]:
    """Return the distinct values of `image_id`, which every record must have."""
    image_ids: set[Any] = set()
    for record in records:
        image_ids.add(record["image_id"])
    return image_ids


def assign_box_areas(records: list[Any]) -> None:
    """Set each record's `area` to the product of its `bbox` width and height, in their type."""
    for record in records:
        box = record["bbox"]
        record["area"] = box[2] * box[3]


def fill_columns(
    records: list[Any],
    image_codes: dict[Any, int],
    category_codes: dict[Any, int],
    image: OutRows,
    category: OutRows,
    box: OutMatrix,
    box_area: OutDoubles,
    score: OutDoubles,
) -> None:
    """Convert records to columns in a single pass, because cache misses dominate the cost.

    Args:
        records: N mappings with `image_id` and `category_id`, and optionally `bbox` and `score`.
        image_codes: Receives a code for each distinct `image_id`, in order of first occurrence.
        category_codes: Receives the same for `category_id`.
        image: (N,) int32. Receives the codes of the images.
        category: (N,) int32. Receives the codes of the categories.
        box: (N, 4) float64. Receives `bbox` in pixels, or NaN unless it has four values.
        box_area: (N,) float64. Receives width * height, or NaN likewise.
        score: (N,) float64. Receives `score`, or NaN if it is missing.
    """
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    record: dict[Any, Any]
    coordinates: list[Any]
    for row in range(image.shape[0]):
        item = records[row]
        record = item if type(item) is dict else dict(item)
        image[row] = _encode_value(image_codes, record["image_id"])
        category[row] = _encode_value(category_codes, record["category_id"])
        value = record.get("score")
        score[row] = _NAN if value is None else value
        value = record.get("bbox")
        coordinates = value if type(value) is list else [] if value is None else list(value)
        if len(coordinates) != 4:
            for column in range(4):
                box[row, column] = _NAN
            box_area[row] = _NAN
            continue
        for column in range(4):
            box[row, column] = coordinates[column]
        if type(coordinates[2]) is float:
            box_area[row] = box[row, 2] * box[row, 3]
        else:  # Multiply in the values' type, such as float32, to round as pycocotools does.
            box_area[row] = coordinates[2] * coordinates[3]


def fill_optional_column(
    records: list[Any], key: str, default: cython.double, out: OutDoubles
) -> None:
    """Fill (N,) float64 `out` with `key` of N `records`, or `default` where absent or None."""
    row: cython.Py_ssize_t
    for row in range(out.shape[0]):
        value = records[row].get(key)
        out[row] = default if value is None else value


def fill_image_results(
    out: list[Any],
    out_indices: Longs,
    image_ids: list[Any],
    category_ids: list[Any],
    area_range: Any,
    max_detections: Any,
    detection_offsets: Longs,
    detection_columns: tuple[list[Any], list[float], Any, Any],
    truth_offsets: Longs,
    truth_columns: tuple[list[Any], Any, Any],
) -> None:
    """Slice one area range's columns into an `evalImgs` dict for each of P (class, image) pairs.

    The D detections and the G objects must be sorted by pair. T is the number of IoU thresholds.

    Args:
        out: `evalImgs`. Receives the dicts, whose arrays are views of the columns.
        out_indices: (P,) int64 indices into `out`.
        image_ids: The image id of each pair.
        category_ids: The category id of each pair.
        area_range: The value of `aRng`.
        max_detections: The value of `maxDet`.
        detection_offsets: (P + 1,) int64. The first detection of each pair.
        detection_columns: D ids, D scores, (T, D) float64 `dtMatches` and (T, D) bool `dtIgnore`.
        truth_offsets: (P + 1,) int64. The first object of each pair.
        truth_columns: G ids, (T, G) float64 `gtMatches` and (G,) int64 `gtIgnore`.
    """
    pair: cython.Py_ssize_t
    detection_ids, scores, detection_matches, detection_ignored = detection_columns
    truth_ids, truth_matches, truth_ignored = truth_columns
    for pair in range(out_indices.shape[0]):
        detection_slice = slice(detection_offsets[pair], detection_offsets[pair + 1])
        truth_slice = slice(truth_offsets[pair], truth_offsets[pair + 1])
        detection_key = ..., detection_slice
        out[out_indices[pair]] = {
            "image_id": image_ids[pair],
            "category_id": category_ids[pair],
            "aRng": area_range,
            "maxDet": max_detections,
            "dtIds": detection_ids[detection_slice],
            "gtIds": truth_ids[truth_slice],
            "dtMatches": detection_matches[detection_key],
            "gtMatches": truth_matches[..., truth_slice],
            "dtScores": scores[detection_slice],
            "gtIgnore": truth_ignored[truth_slice],
            "dtIgnore": detection_ignored[detection_key],
        }
