"""Type aliases for the NumPy arrays that all layers exchange."""

from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type Bytes = NDArray[np.uint8]
type Rows = NDArray[np.int32]
"""Row indices into a table."""
type Flags = NDArray[np.int8]
"""1 for true, 0 for false and -1 where the source has no value."""
type Values = NDArray[np.object_]
"""Python objects, such as strings; None where the source has no value."""
type Ids = NDArray[Any]
"""int64 if all ids are integers, otherwise Python objects."""
type Selection = NDArray[np.integer[Any]] | Bools
"""Integer row indices, or a boolean mask."""
