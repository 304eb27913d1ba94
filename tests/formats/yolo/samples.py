"""Reads the label files that YOLO tests write."""


def read_rows(path):
    return [list(map(float, line.split())) for line in path.read_text().splitlines()]
