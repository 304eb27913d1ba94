"""Drop-in replacements for pycocotools' `COCO` and `COCOeval`, backed by the compiled pipeline."""

import pycocotools.coco
import pycocotools.cocoeval
from pycocotools.cocoeval import Params

from datasets_toolkit.compat.coco import COCO
from datasets_toolkit.compat.cocoeval import COCOeval

__all__ = ["COCO", "COCOeval", "Params", "init_as_pycocotools"]


def init_as_pycocotools() -> None:
    """Replace `COCO` and `COCOeval` in pycocotools' modules with this package's classes.

    Call it before importing the code that uses them: a module that has already imported the
    classes by name keeps the originals. `pycocotools.mask` is not changed. Repeated calls have no
    further effect.

    Examples:
        >>> import pycocotools.coco, pycocotools.cocoeval
        >>> from datasets_toolkit import compat
        >>> originals = pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval
        >>> compat.init_as_pycocotools()
        >>> pycocotools.cocoeval.COCOeval is compat.COCOeval
        True
        >>> pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval = originals  # Undo the patch.
    """
    vars(pycocotools.coco)["COCO"] = COCO
    vars(pycocotools.cocoeval)["COCOeval"] = COCOeval
