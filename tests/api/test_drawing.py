import numpy as np
import pytest
from PIL import Image, ImageColor
from pycocotools import mask as coco_masks

import datasets_toolkit as dtk
from datasets_toolkit.report.painting import OUTCOME_COLOURS
from tests.report.coco_files import write_coco_files
from tests.support import EXAMPLE, EXIF_ORIENTATION, capture_error

BOX = [20, 30, 40, 50]


def render_pixels(directory, objects, detections=None, image=None, **options):
    """Draw on `image`, which is black by default, and return the (H, W, 3) pixels."""
    truth_path, detections_path = write_coco_files(directory, ["猫"], objects, detections or ())
    if not (directory / "a.png").exists():
        (image or Image.new("RGB", (200, 100))).save(directory / "a.png")
    options = {"images_dir": directory, "labels": False} | options
    return np.asarray(dtk.draw(truth_path, detections and detections_path, **options)[0])


def get_drawn_bounds(pixels):
    return Image.fromarray(pixels).getbbox()


def test_a_box_lies_on_its_outermost_pixels(tmp_path):
    pixels = render_pixels(tmp_path, [(0, 0, BOX)])
    assert get_drawn_bounds(pixels) == (20, 30, 60, 80)
    assert not pixels[33:77, 23:57].any()
    assert get_drawn_bounds(render_pixels(tmp_path, [(0, 0, BOX)], size=400)) == (40, 60, 120, 160)
    assert get_drawn_bounds(render_pixels(tmp_path, [(0, 0, BOX)], labels=True))[1] < 30


def test_colours_distinguish_outcomes(tmp_path):
    x_positions = {"TP": 10, "FN": 50, "ignored": 90, "FP": 130, "below threshold": 170}
    box = {name: [x, 10, 20, 20] for name, x in x_positions.items()}
    objects = [(0, 0, box["TP"]), (0, 0, box["FN"]), (0, 0, box["ignored"], {"iscrowd": 1})]
    detections = [(0, 0, box[name], 0.9) for name in ("TP", "FP")]
    pixels = render_pixels(
        tmp_path, objects, [*detections, (0, 0, box["below threshold"], 0.1)], score=0.5
    )
    for name, x in x_positions.items():
        assert tuple(pixels[10, x]) == ImageColor.getrgb(OUTCOME_COLOURS.get(name, "black")), name


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
@pytest.mark.parametrize("as_rle", [False, True])
def test_a_mask_covers_the_pixels_that_pycocotools_gives_it(tmp_path, as_rle):
    polygons = [[30, 20, 150, 35, 70, 90]]
    rle = coco_masks.frPyObjects(polygons, 100, 200)[0]
    shape = {"size": [100, 200], "counts": rle["counts"].decode()} if as_rle else polygons
    pixels = render_pixels(tmp_path, [(0, 0, [0, 0, 200, 100], {"segmentation": shape})])
    inside = np.s_[2:-2, 2:-2]
    assert np.array_equal(pixels.any(axis=2)[inside], coco_masks.decode(rle)[inside])


def test_only_labelled_keypoints_are_drawn(tmp_path):
    points = {"keypoints": [100, 50, 2, 130, 50, 1, 160, 50, 0]}
    pixels = render_pixels(tmp_path, [(0, 0, BOX, points)])
    assert pixels[50, 100].all()
    assert pixels[46:55, 126:135].any() and not pixels[50, 130].any()
    assert not pixels[:, 150:].any()


def test_inverted_and_huge_boxes_are_clipped(tmp_path):
    detections = [(0, 0, [60, 80, -40, -50], 0.9), (0, 0, [-1e9, -1e9, 3e9, 3e9], 0.9)]
    assert get_drawn_bounds(render_pixels(tmp_path, [(0, 0, BOX)], detections)) == (20, 30, 60, 80)


@pytest.mark.parametrize(
    ("stored_size", "white_corner"), [((100, 200), (0, 199)), ((200, 100), (0, 0))]
)
def test_exif_is_applied_unless_the_declared_size_is_the_stored_size(
    tmp_path, stored_size, white_corner
):
    image, exif = Image.new("RGB", stored_size), Image.Exif()
    image.putpixel((0, 0), (255, 255, 255))
    exif[EXIF_ORIENTATION] = 6  # Rotate 90 degrees clockwise.
    image.save(tmp_path / "a.png", exif=exif)
    pixels = render_pixels(tmp_path, [])
    assert pixels.shape == (100, 200, 3) and pixels[white_corner].all()


def test_sixteen_bits_are_stretched_not_clipped(tmp_path):
    levels = np.full((100, 200), 1000, np.uint16)
    levels[0, :2] = 2000, 6100
    pixels = render_pixels(tmp_path, [], image=Image.fromarray(levels))
    assert pixels[0, :3, 0].tolist() == pytest.approx([50, 255, 0], abs=1)


def test_the_worst_images_come_first(cli, tmp_path):
    objects = [(1, 0, BOX), (2, 0, BOX), (2, 0, [100, 0, 9, 9]), (0, 0, BOX)]
    paths = write_coco_files(
        tmp_path, ["cat"], objects, [(0, 0, BOX, 1)], ["a.png", "b.png", "c.png"]
    )
    result = cli("draw", *paths, "--blank", "--limit", 2, "--out", tmp_path / "out", "--json")
    assert result.json["names"] == ["c.png", "b.png"]
    assert sorted(map(str, (tmp_path / "out").glob("*.png"))) == sorted(result.json["files"])
    assert "limited" in [problem["code"] for problem in result.json["problems"]]


def test_images_are_chosen_by_name_or_id():
    assert dtk.draw(EXAMPLE / "VOC2007", image="000003").names == ["000003.jpg"]
    assert dtk.draw(EXAMPLE / "instances.json", image=[2], blank=True).names == ["000002.jpg"]
    assert capture_error(dtk.draw, EXAMPLE / "VOC2007", image="nine").code == "unknown-image"


def test_command_prints_the_thresholds_and_the_legend(cli, tmp_path):
    paths = write_coco_files(tmp_path, ["cat"], [(0, 0, BOX)], [(0, 0, BOX, 0.75)])
    output = cli("draw", *paths, "--blank", "--out", tmp_path / "out").out
    assert "IoU 0.5, confidence >= 0.75" in output
    assert "Blue: TP   Red: FP" in output


def test_file_names_cannot_escape_the_output_directory(tmp_path):
    names = ["../escaped.png", str(tmp_path / "absolute.png"), "same.png", "same.png"]
    truth, _ = write_coco_files(tmp_path, ["cat"], [], file_names=names)
    out = tmp_path / "inner" / "out"
    drawing = dtk.draw(truth, blank=True, out=out)
    output_paths = list(tmp_path.rglob("*.png"))
    assert len(output_paths) == len(drawing) == 4 and all(
        out in path.parents for path in output_paths
    )


def test_missing_corrupt_and_resized_images_are_reported(cli, tmp_path):
    truth, _ = write_coco_files(tmp_path, ["cat"], [], file_names=["a.png", "b.png", "c.png"])
    (images := tmp_path / "photos").mkdir()
    arguments = "draw", truth, "--images-dir", images, "--out", tmp_path / "out", "--json"
    assert cli(*arguments).json["problems"][0]["code"] == "missing-image"
    (images / "b.png").write_text("not an image")
    assert cli(*arguments).status == 1 and not (tmp_path / "out").exists()
    Image.new("RGB", (50, 50)).save(images / "a.png")
    result = cli(*arguments)
    assert (result.status, result.json["names"]) == (0, ["a.png"])
    codes = {problem["code"] for problem in result.json["problems"]}
    assert codes == {"missing-image", "not-drawn", "size-mismatch"}


def test_source_images_are_never_overwritten(cli, tmp_path):
    truth, _ = write_coco_files(tmp_path, ["cat"], [(0, 0, BOX)])
    (directory := tmp_path / "images").mkdir()
    Image.new("RGB", (200, 100)).save(directory / "a.png")
    result = cli("draw", truth, "--images-dir", directory, "--out", directory, "--force")
    assert result.status == 2 and "output-is-source" in result.err
    assert Image.open(directory / "a.png").getbbox() is None


@pytest.mark.parametrize(
    "projection",
    [
        # Vienot, Brettel and Mollon (1999), for linear RGB.
        pytest.param([[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]], id="protanopia"),
        pytest.param([[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]], id="deuteranopia"),
    ],
)
def test_outcome_colours_differ_under_colour_blindness(projection):
    linear = (np.array(list(map(ImageColor.getrgb, OUTCOME_COLOURS.values()))) / 255) ** 2.2
    perceived = 255 * (linear @ np.transpose(projection)).clip(0, 1) ** (1 / 2.2)
    distances = np.linalg.norm(perceived[:, None] - perceived, axis=2)
    assert distances[np.triu_indices(len(distances), 1)].min() > 100
