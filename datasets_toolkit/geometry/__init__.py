"""Array-level operations on boxes, masks and keypoints, which depend on no table."""
