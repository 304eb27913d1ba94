"""The evaluation pipeline: align, rank, overlap, match, accumulate, summarise.

Array shapes in this package use these letters:

- D: detections.
- N: ranked detections, which are those that the protocol evaluates.
- M: matched detections, which are the ranked ones that reach the minimum overlap with an object.
- G: evaluated ground-truth objects, in the order of `EvalInputs`.
- P: pairs of a detection and a ground-truth object.
- K: classes.
- A: area ranges.
- T: IoU thresholds.
- R: recall points.
- L: detection limits, which are `Protocol.caps`.

"Overlap" is the task's similarity measure: IoU for boxes and masks, and OKS for keypoints.
"""
