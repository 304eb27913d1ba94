from dataclasses import replace

import numpy as np

import datasets_toolkit as dtk
from datasets_toolkit.schema import Captions, Labels, Masks, Ragged, make_object_column
from tests.support import (
    DEFAULT_BOX,
    assert_contains,
    build_from_tuples,
    count_codes,
    expect_error,
    get_problem,
    list_objects,
    replace_columns,
)


def with_ids(dataset, image_ids, class_ids):
    return replace_columns(
        replace_columns(dataset, "images", id=image_ids), "categories", id=class_ids
    )


def build_keypoint_dataset(file_name, names, points, skeleton=None):
    dataset = build_from_tuples([file_name], [(0, "animal")], keypoints=Ragged.from_lists([points]))
    return replace_columns(
        dataset,
        "categories",
        keypoints=make_object_column([names]),
        skeleton=make_object_column([skeleton]),
    )


def test_classes_merge_by_name_and_ids_of_any_type_are_renumbered():
    first = with_ids(
        build_from_tuples(["a.jpg"], [(0, "cat"), (0, "dog")]), np.array([7]), np.array([1, 2])
    )
    second = build_from_tuples(
        ["b.jpg"], [(0, "dog"), (0, "ox")], id=make_object_column(["x", "y"])
    )
    second = with_ids(second, make_object_column(["b"]), make_object_column([1, "ox"]))
    result = dtk.merge(first, second)
    assert list_objects(result) == list_objects(first) + list_objects(second)
    assert result.categories.name.tolist() == ["cat", "dog", "ox"]
    for table, count in ((result.images, 2), (result.objects, 4), (result.categories, 3)):
        assert table.id.tolist() == list(range(1, count + 1))
    assert count_codes(result.problems) == {"id-renumbered": 2 + 2 + 2, "classes-differ": 2}


def test_class_ids_are_kept_when_sources_agree():
    first = with_ids(
        build_from_tuples(["a.jpg"], [(0, "cat"), (0, "dog")]), None, np.array([17, 18])
    )
    second = with_ids(
        build_from_tuples(["b.jpg"], [(0, "dog"), (0, "ox")]), None, np.array([18, 90])
    )
    result = dtk.merge([first, second])
    assert (result.categories.id.tolist(), result.images.id) == ([17, 18, 90], None)


def test_colliding_image_names_get_suffixes():
    file_names_by_source = [["a.jpg", "a_2.jpg"], ["A.png", "b.jpg"], ["a.jpg"]]
    result = dtk.merge(
        [build_from_tuples(file_names, [(0, "cat")]) for file_names in file_names_by_source]
    )
    assert result.images.file_name.tolist() == ["a.jpg", "a_2.jpg", "A_3.png", "b.jpg", "a_4.jpg"]
    assert result.objects.image.tolist() == [0, 2, 4]
    assert count_codes(result.problems) == {"image-renamed": 2}


def test_colliding_names_without_file_names_get_suffixes():
    dataset = replace_columns(
        build_from_tuples(["", ""], []), "images", name=make_object_column(["a", "b"])
    )
    assert dtk.merge(dataset, dataset).images.names.tolist() == ["a", "b", "a_2", "b_2"]


def test_same_images_pools_objects_and_scales_normalised_boxes():
    first = build_from_tuples(
        ["a.jpg"], [(0, "cat", (0.1, 0.1, 0.5, 0.5))], size=(0, 0), splits={"val": [0]}
    )
    second = build_from_tuples(["b.jpg", "a.jpg"], [(1, "dog")], splits={"val": [0, 1]})
    result = dtk.merge(first, second, same_images=True)
    assert list_objects(result) == [
        ("a.jpg", "cat", (20, 10, 100, 50)),
        ("a.jpg", "dog", DEFAULT_BOX),
    ]
    assert (len(result.images), result.splits["val"].tolist()) == (2, [0, 1])


def test_same_images_rejects_size_mismatch():
    with expect_error(dtk.DataError, "size-mismatch"):
        dtk.merge(build_from_tuples(1, []), build_from_tuples(1, [], size=(5, 5)), same_images=True)


def test_normalised_flag_is_kept_per_image():
    result = dtk.merge(
        build_from_tuples(["a.jpg"], []), build_from_tuples(["b.jpg"], [], size=(0, 0))
    )
    assert result.images.normalised.tolist() == [False, True]


def test_masks_flags_captions_labels_and_splits_are_reindexed():
    first = build_from_tuples(["a.jpg"], [(0, "cat")], difficult=[1], splits={"train": [0]})
    ring = [0.0, 0, 9, 0, 9, 9]
    index_one = np.ones(1, np.int32)
    second = replace(
        build_from_tuples(
            2, [(1, "ox"), (1, "cat")], mask=Masks.from_segmentations([[ring], None])
        ),
        captions=Captions(image=index_one, text=make_object_column(["An ox"])),
        labels=Labels(image=index_one, category=index_one, status=np.zeros(1, np.int8)),
        splits={"train": index_one, "val": index_one - 1},
    )
    result = dtk.merge(first, second)
    assert result.objects.difficult.tolist() == [1, -1, -1]
    assert [result.objects.mask.get_segmentation(row) for row in range(3)] == [None, [ring], None]
    assert (result.captions.image[0], result.labels.image[0], result.labels.category[0]) == (
        2,
        2,
        0,
    )
    assert {name: rows.tolist() for name, rows in result.splits.items()} == {
        "train": [0, 2],
        "val": [1],
    }


def test_source_without_splits_is_reported():
    result = dtk.merge(
        build_from_tuples(["a.jpg"], [], splits={"train": [0]}), build_from_tuples(["b.jpg"], [])
    )
    assert count_codes(result.problems) == {"no-split": 1}


def test_similar_class_names_merge_only_with_rename():
    sources = build_from_tuples(["a.jpg"], [(0, "cat")]), build_from_tuples(["b.jpg"], [(0, "Cat")])
    assert count_codes(dtk.merge(*sources).problems)["similar-class-names"] == 1
    assert dtk.merge(*sources, rename={"Cat": "cat"}).categories.name.tolist() == ["cat"]


def test_equal_class_names_within_source_are_matched_by_code():
    dataset = replace_columns(
        build_from_tuples(1, [(0, "x"), (0, "y")]),
        "categories",
        name=make_object_column(["crane"] * 2),
    )
    bird_first, bird_last = (
        replace_columns(dataset, "categories", code=make_object_column(codes))
        for codes in ("bm", "mb")
    )
    assert dtk.merge(bird_first, bird_last).objects.category.tolist() == [0, 1, 1, 0]


def test_skeletons_are_matched_by_keypoint_name():
    first = build_keypoint_dataset("a.jpg", ["head", "tail"], [1, 1, 2, 2, 2, 2], [[1, 2]])
    second = build_keypoint_dataset("b.jpg", ["paw", "head"], [3, 3, 1, 4, 4, 2], [[1, 2]])
    result = dtk.merge(first, second, build_from_tuples(["c.jpg"], [(0, "animal")]))
    assert result.categories.keypoints.tolist() == [["head", "tail", "paw"]]
    assert result.categories.skeleton.tolist() == [[[1, 2], [3, 1]]]
    assert [result.objects.keypoints[row].tolist() for row in range(3)] == [
        [1, 1, 2, 2, 2, 2, 0, 0, 0], [4, 4, 2, 0, 0, 0, 3, 3, 1], [],
    ]  # fmt: skip
    assert count_codes(result.problems) == {"skeleton-joined": 1}


def test_unnamed_keypoints_merge_only_with_equal_count():
    named_dataset = build_keypoint_dataset("a.jpg", ["head"], [1, 1, 2])
    assert dtk.merge(
        build_keypoint_dataset("b.jpg", None, [2, 2, 2]), named_dataset
    ).categories.keypoints[0] == ["head"]
    with expect_error(dtk.DataError, "skeleton-mismatch"):
        dtk.merge(named_dataset, build_keypoint_dataset("b.jpg", None, [2, 2, 2] * 2))


def test_images_keep_licences_and_dropped_metadata_is_reported():
    def build_source(name, year):
        dataset = replace_columns(
            build_from_tuples([f"{name}.jpg"], []),
            "images",
            extra=make_object_column([{"license": 1}]),
        )
        metadata = {"licenses": [{"id": 1, "name": name}], "info": {"year": year, name: 1}}
        return replace(dataset, metadata=metadata, source=name)

    result = dtk.merge(
        build_source("free", 2020), build_source("closed", 2021), build_source("closed", 2020)
    )
    names = {record["id"]: record["name"] for record in result.metadata["licenses"]}
    assert [names[record["license"]] for record in result.images.extra] == [
        "free",
        "closed",
        "closed",
    ]
    assert len(names) == 2
    assert result.metadata["info"] == {"year": 2020, "free": 1, "closed": 1}
    (location,) = get_problem(result.problems, "metadata-dropped").places
    assert_contains(location.detail, "closed", "info.year")
