"""The dataset tables, the joins between detections and ground truth, and problems."""

from datasets_toolkit.schema.attributes import Attributes, make_optional_attributes
from datasets_toolkit.schema.columns import (
    Ragged,
    make_id_column,
    make_object_column,
    make_optional_column,
)
from datasets_toolkit.schema.dataset import Dataset, locate_row
from datasets_toolkit.schema.detections import Detections, Keys, RawDetections
from datasets_toolkit.schema.masks import Masks
from datasets_toolkit.schema.problems import (
    DataError,
    DtkError,
    Location,
    Problem,
    UsageError,
    group_problems,
)
from datasets_toolkit.schema.tables import Captions, Categories, Images, Labels, Objects

__all__ = [
    "Attributes",
    "Captions",
    "Categories",
    "DataError",
    "Dataset",
    "Detections",
    "DtkError",
    "Images",
    "Keys",
    "Labels",
    "Location",
    "Masks",
    "Objects",
    "Problem",
    "Ragged",
    "RawDetections",
    "UsageError",
    "group_problems",
    "locate_row",
    "make_id_column",
    "make_object_column",
    "make_optional_attributes",
    "make_optional_column",
]
