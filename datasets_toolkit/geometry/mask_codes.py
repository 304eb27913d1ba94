"""Constants for masks: their encodings, error codes and size limits."""

NO_MASK, POLYGONS, RUN_COUNTS, RUN_TEXT = range(4)
"""The encodings. `RUN_COUNTS` is uncompressed RLE, and `RUN_TEXT` is COCO's compressed RLE."""

(
    VALID,
    TOO_FEW_VERTICES,
    INVALID_RLE_TEXT,
    INVALID_RLE_TOTAL,
    SIZE_MISMATCH,
    INVALID_SIZE,
    ODD_COORDINATE_COUNT,
    VERTEX_OUT_OF_RANGE,
    OUTLINE_TOO_LONG,
) = range(9)
"""The error codes. A mask whose code is above `TOO_FEW_VERTICES` cannot be decoded."""

MAX_IMAGE_DIMENSION = 1_000_000
"""The limit in pixels on a mask's height and width, and on a polygon coordinate's magnitude."""
MAX_CROSSINGS = 4_000_000
"""The limit on how many times the outline of one object crosses a pixel column's centre line."""
