import json
import shutil

import pytest

import datasets_toolkit as dtk
from tests.support import EXAMPLE, capture_error, list_objects

VOC, COCO = EXAMPLE / "VOC2007", EXAMPLE / "instances.json"


@pytest.mark.parametrize("source", [VOC, COCO])
def test_filter_writes_the_format_that_it_read(cli, tmp_path, source):
    options = "--categories", "circle,square", "--rename", "circle=disc"
    result = cli("filter", source, tmp_path / "out", *options, "--json")
    before, after = dtk.load(source), dtk.load(tmp_path / "out")
    assert (result.status, result.json["format"], after.format) == (0, before.format, before.format)
    names = {"circle": "disc", "square": "square"}
    expected = [
        (file, names[name], box) for file, name, box in list_objects(before) if name in names
    ]
    assert sorted(list_objects(after)) == sorted(expected)


def test_filter_preserves_corners_under_another_pixel_convention(cli, tmp_path):
    assert cli("filter", VOC, tmp_path / "out", "--pixels", "continuous").status == 0
    for pixels in ("one-based", "continuous"):
        expected = list_objects(dtk.load(VOC, pixels=pixels))
        assert list_objects(dtk.load(tmp_path / "out", pixels=pixels)) == expected


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["filter", VOC, "--categories", "cirle"], "unknown-category"),
        (["filter", VOC, "--rename", "circle"], "bad-option"),
        (["merge", VOC], "bad-option"),
        (["merge", VOC, COCO], "needs-format"),
        (["split", VOC, "--ratios", "0.8,0.1"], "bad-option"),
    ],
)
def test_usage_error_writes_nothing(cli, tmp_path, arguments, code):
    result = cli(*arguments, tmp_path / "out", "--json")
    assert (result.status, result.json["problems"][0]["code"]) == (2, code)
    assert list(tmp_path.iterdir()) == []


def test_merge_copies_both_image_files_with_the_same_name(cli, tmp_path):
    assert cli("merge", VOC, VOC, tmp_path / "out", "--images", "copy").status == 0
    result = dtk.load(tmp_path / "out")
    assert len(result.objects) == 2 * len(dtk.load(VOC).objects)
    assert len(set(result.images.picture) - {None}) == len(result.images) == 24


def test_strict_rejects_changes_made_by_the_edit(cli, tmp_path):
    result = cli("merge", COCO, COCO, tmp_path / "out.json", "--strict")
    assert (result.status, "image-renamed" in result.err, list(tmp_path.iterdir())) == (1, True, [])


def test_a_source_is_never_replaced(cli, tmp_path):
    copy = shutil.copy(COCO, tmp_path)
    assert cli("merge", VOC, copy, copy, "--force").status == 2
    assert (
        capture_error(dtk.save, dtk.merge(VOC, copy), copy, force=True).code == "output-is-source"
    )
    assert (tmp_path / COCO.name).read_bytes() == COCO.read_bytes()


@pytest.mark.parametrize("format", ["voc", "coco"])
def test_written_splits_read_back(cli, tmp_path, format):
    result = cli(
        "split", VOC, tmp_path / "out", "--ratios", "train=2,test=1", "--to", format, "--json"
    )
    assert result.json["splits"] == {"train": 8, "test": 4}
    expected = dtk.split(VOC, {"train": 2, "test": 1})
    for name in ("train", "test"):
        reloaded = dtk.load(tmp_path / "out", split=name)
        assert sorted(list_objects(reloaded)) == sorted(list_objects(expected.only_split(name)))


def test_imagenet_split_is_stratified_for_every_class(real_data):
    result = dtk.stats(dtk.split(real_data("ilsvrc-det-val2")))
    for name, ratio in (("train", 0.8), ("val", 0.1), ("test", 0.1)):
        for split_counts, total_counts in zip(
            result.splits[name].categories, result.categories, strict=True
        ):
            tolerance = 0.03 if total_counts.objects > 500 else 0.15
            assert split_counts.objects > 0
            assert split_counts.objects / total_counts.objects == pytest.approx(
                ratio, abs=tolerance
            )


@pytest.mark.parametrize("command", [["filter"], ["split"], ["merge", "--same-images", COCO]])
def test_strict_rejects_a_skipped_record(cli, tmp_path, command):
    document = json.loads(COCO.read_text())
    document["annotations"][0]["image_id"] = -5
    (source := tmp_path / "broken.json").write_text(json.dumps(document))
    result = cli(*command, source, tmp_path / "out.json", "--skip-invalid", "--strict")
    assert result.status == 1 and "[unknown-image]" in result.err
    assert not (tmp_path / "out.json").exists()
