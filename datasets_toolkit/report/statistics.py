"""Tables of dataset statistics, for the terminal and for the HTML report."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePath

from datasets_toolkit.report.table import Cell, Table
lazy from datasets_toolkit.inspection.statistics import ClassCounts, Statistics
lazy from datasets_toolkit.schema.catalogue.template import spell_options
lazy from datasets_toolkit.schema.problems import use_command_syntax

type StatisticsByHeader = Mapping[str, Statistics]

MEASUREMENT_LABELS = {
    "objects_per_image": "Objects per image",
    "ordinary_objects_per_image": "  without difficult and crowd",
    "categories_per_image": "Classes per image",
    "image_width": "Image width",
    "image_height": "Image height",
    "box_width": "Box width",
    "box_height": "Box height",
    "box_area": "Box area",
    "box_aspect": "Box width / height",
    "box_share": "Box area, % of image",
    "mask_area": "Mask area",
    "polygons_per_object": "Polygons per object",
    "points_per_polygon": "Points per polygon",
    "labelled_keypoints": "Labelled keypoints per object",
    "visible_keypoints": "Visible keypoints per object",
    "captions_per_image": "Captions per image",
    "caption_words": "Words per caption",
    "caption_characters": "Characters per caption",
}
"""The display name of each key of `Statistics.distributions`."""

_MAX_CLASS_ROWS, _HEAD_ROWS, _TAIL_ROWS = 100, 30, 10
_MAX_HEADER_LENGTH = 24
_MAX_BAR_LENGTH = 30


def build_statistics_blocks(
    results: Sequence[Statistics], *, all_classes: bool = False, with_histogram: bool = True
) -> list[Table | str]:
    """Build what `dtk stats` prints.

    Args:
        results: One dataset, shown beside its splits, or several, shown side by side.
        all_classes: Whether to list every class even if there are over 100.
        with_histogram: Whether to include the histogram of objects per image.

    Returns:
        Tables and paragraphs, the overview first.
    """
    first, is_multiple = results[0], len(results) > 1
    headers = _shorten_paths([result.name for result in results])
    datasets = dict(zip(headers, results, strict=True))
    total_header = "(all)" if "all" in first.splits else "all"
    columns = datasets if is_multiple else {total_header: first, **first.splits}
    blocks: list[Table | str] = [_build_overview_table("" if is_multiple else first.name, columns)]
    blocks += _build_size_notes(results)
    if with_histogram and any(result.objects for result in results):
        blocks.append(_build_histogram_table(columns))
    for name, result in datasets.items():
        blocks.append(_build_distributions_table(name if is_multiple else "", result))
    for level, field in (("class", "categories"), ("supercategory", "supercategories")):
        counts = {header: getattr(result, field) for header, result in columns.items()}
        tables = [] if is_multiple else [_build_class_table(level, getattr(first, field), first)]
        if len(columns) > 1:
            tables += [_build_pivot_table(level, unit, counts) for unit in ("objects", "images")]
        blocks += [
            table if all_classes else _truncate_rows(table) for table in tables if table.rows
        ]
    for name, result in datasets.items():
        if result.keypoints:
            title = f"Keypoints of {name}" if is_multiple else "Keypoints"
            headers = ["class", "keypoint", "labelled", "visible"]
            blocks.append(Table(title, headers, result.keypoints))
    return blocks


def _shorten_paths(paths: list[str]) -> list[str]:
    """Return a short, distinct column header for each path."""
    tails = [PurePath(path).parts for path in paths]
    while min(map(len, tails)) > 1 and len({tail[0] for tail in tails}) == 1:
        tails = [tail[1:] for tail in tails]
    # Prefer the last component, then the first after the common prefix, then all of them.
    candidates = [[tail[index] if tail else "." for tail in tails] for index in (-1, 0)]
    names = next(
        (candidate for candidate in candidates if len(set(candidate)) == len(candidate)),
        ["/".join(tail) for tail in tails],
    )
    names = [
        name if len(name) <= _MAX_HEADER_LENGTH else f"...{name[3 - _MAX_HEADER_LENGTH :]}"
        for name in names
    ]
    if len(set(names)) < len(names):
        return [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return names


def _build_overview_table(title: str, columns: StatisticsByHeader) -> Table:
    results = list(columns.values())
    rows: list[list[Cell]] = []

    def add_row(label: str, get_value: Callable[[Statistics], Cell]) -> None:
        rows.append([label, *map(get_value, results)])

    def add_nonzero_row(label: str, get_value: Callable[[Statistics], Cell]) -> None:
        if any(map(get_value, results)):
            add_row(label, get_value)

    def make_counter(measurement: str, min_value: int = 1) -> Callable[[Statistics], Cell]:
        return lambda result: (
            result.distributions[measurement].count_between(min_value)
            if measurement in result.distributions
            else 0
        )

    add_row("Images", lambda result: result.images)
    add_row("  without objects", lambda result: result.empty_images)
    add_row("Objects", lambda result: result.objects)
    used_flags = (flag for result in results for flag, count in result.flags.items() if count)
    for flag in dict.fromkeys(used_flags):
        counts = (result.flags.get(flag) for result in results)
        rows.append([f"  {flag.replace('_', '-')}", *counts])
    add_nonzero_row("  with polygons", make_counter("polygons_per_object"))
    add_nonzero_row("  with labelled keypoints", make_counter("labelled_keypoints"))
    add_nonzero_row("Captions", make_counter("caption_words", 0))
    add_nonzero_row("Image-level labels", lambda result: result.image_labels)
    if not any(result.objects or result.categories for result in results):
        return Table(title, ["", *columns], rows)
    add_row("Classes", lambda result: len(result.categories))
    add_nonzero_row(
        "  without objects", lambda result: sum(not counts.objects for counts in result.categories)
    )
    add_row("Objects per image", lambda result: result.objects_per_image)
    if any(map(_has_ignored_objects, results)):
        label = MEASUREMENT_LABELS["ordinary_objects_per_image"]
        add_row(label, lambda result: result.ordinary_objects_per_image)
    add_row("Classes per image", lambda result: result.distributions["categories_per_image"].mean)
    for size in results[0].sizes:
        percentages = (100 * result.size_shares[size] for result in results)
        rows.append([f"{size.capitalize()} objects, %", *percentages])
    return Table(title, ["", *columns], rows, ",.2f")


def _has_ignored_objects(result: Statistics) -> bool:
    return result.ordinary_objects_per_image < result.objects_per_image


def _build_size_notes(results: Sequence[Statistics]) -> Iterator[str]:
    object_count = sum(result.objects for result in results)
    sized_count = sum(sum(result.sizes.values()) for result in results)
    declared_count = sum(result.stated_areas for result in results)
    if sized_count:
        area_text = "the annotation's `area`, as in COCO" if declared_count else "the box's"
        if 0 < declared_count < object_count:
            area_text += f" ({declared_count:,} objects), or else the box's"
        yield f"Small is under 32 x 32 pixels and large from 96 x 96. The area is {area_text}."
    if sized_count < object_count:
        options_text = spell_options("[[images_dir=]] or [[sizes_from=]]", use_command_syntax.get())
        yield (
            f"{object_count - sized_count:,} objects are in images of unknown size, so statistics "
            f"in pixels exclude them. Pass {options_text} to include them."
        )


def _build_histogram_table(columns: StatisticsByHeader) -> Table:
    first = next(iter(columns.values()))
    distributions = {
        header: result.distributions["objects_per_image"] for header, result in columns.items()
    }
    if len(columns) == 1:
        distributions = {"images": first.distributions["objects_per_image"]}
        if _has_ignored_objects(first):
            ordinary = first.distributions["ordinary_objects_per_image"]
            distributions["without difficult and crowd"] = ordinary
    edge_arrays = (distribution.edges for distribution in distributions.values())
    *lower_edges, last_edge = max(edge_arrays, key=len).astype(int).tolist()
    # Merge the unit-width bins from 7 to 100 into 7-10, 11-20, 21-50 and 51-100.
    edges = [edge for edge in lower_edges if edge <= 7 or edge in (11, 21, 51) or edge > 100]
    bins = list(pairwise([*edges, last_edge]))
    counts = [
        [distribution.count_between(low, high) for distribution in distributions.values()]
        for low, high in bins
    ]
    headers = ["objects", *distributions]
    rows: list[list[Cell]] = [
        [str(low) if high == low + 1 else f"{low}-{high - 1}", *bin_counts]
        for (low, high), bin_counts in zip(bins, counts, strict=True)
    ]
    if len(columns) == 1:
        headers.insert(2, "")
        for row, (count, *_) in zip(rows, counts, strict=True):
            row.insert(2, "#" * round(_MAX_BAR_LENGTH * count / max(counts)[0]))
    return Table("Images by their number of objects", headers, rows)


def _build_distributions_table(dataset_name: str, result: Statistics) -> Table:
    rows: list[list[Cell]] = []
    for measurement, distribution in result.distributions.items():
        if measurement == "ordinary_objects_per_image" and not _has_ignored_objects(result):
            continue
        if not result.objects and not measurement.startswith(("image", "caption")):
            continue
        scale = 100 if measurement == "box_share" else 1
        values = distribution.minimum, distribution.median, distribution.mean, distribution.maximum
        cells: list[Cell] = [scale * value for value in values]
        if isinstance(distribution.maximum, int) and distribution.median.is_integer():
            cells[1] = int(distribution.median)
        rows.append([MEASUREMENT_LABELS[measurement], *cells])
    name_text = f" of {dataset_name}" if dataset_name else ""
    title = f"Counts and sizes{name_text} (lengths and areas in pixels)"
    return Table(title, ["", "min", "median", "mean", "max"], rows, ",.2f")


def _build_class_table(
    level: str, class_counts: Sequence[ClassCounts], result: Statistics
) -> Table:
    """Build a row for each class, where `level` is "class" or "supercategory"."""
    fields = ["images", *(flag for flag in ("difficult", "crowd") if result.flags.get(flag))]
    fields += result.sizes if any(result.sizes.values()) else []
    rows: list[list[Cell]] = []
    for counts in sorted(class_counts, key=lambda counts: -counts.objects):
        percentage = 100 * counts.objects / max(result.objects, 1)
        values = (getattr(counts, field) for field in fields)
        rows.append([counts.name, counts.objects, percentage, *values])
    return Table(f"By {level}", [level, "objects", "%", *fields], rows, ".1f")


def _build_pivot_table(
    level: str, unit: str, columns: Mapping[str, Sequence[ClassCounts]]
) -> Table:
    """Count `unit` ("objects" or "images") per class and column, joining classes by name.

    A class that a column does not define is n/a there, not 0. The nth class with a duplicated
    name joins the nth of that name in the other columns.
    """
    cells: dict[tuple[str, int], dict[str, int]] = {}
    object_totals: Counter[tuple[str, int]] = Counter()
    for header, class_counts in columns.items():
        name_occurrences: Counter[str] = Counter()
        for counts in class_counts:
            name_occurrences[counts.name] += 1
            key = counts.name, name_occurrences[counts.name]
            cells.setdefault(key, {})[header] = getattr(counts, unit)
            object_totals[key] += counts.objects
    rows: list[list[Cell]] = [
        [key[0], *map(cells[key].get, columns)] for key, _ in object_totals.most_common()
    ]
    return Table(f"{unit.capitalize()} per {level}", [level, *columns], rows)


def _truncate_rows(table: Table) -> Table:
    """Limit a class table to 100 rows: drop empty classes, then all but the head and tail."""
    if len(table.rows) <= _MAX_CLASS_ROWS:
        return table
    rows = [row for row in table.rows if any(row[1:])]
    selection_text = f"the {len(rows):,} with objects"
    if len(rows) > _MAX_CLASS_ROWS:
        rows = [*rows[:_HEAD_ROWS], *rows[-_TAIL_ROWS:]]
        selection_text = f"top {_HEAD_ROWS} and bottom {_TAIL_ROWS}"
    title = f"{table.title}: {selection_text} (--all-classes: {len(table.rows):,})"
    return table._replace(title=title, rows=rows)
