"""Every reader, on variants of encoding and whitespace, and on mutated files."""

import random
import re

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import DETECTION_FORMATS, TRUTH_FORMATS, WRITTEN_FORMATS
from datasets_toolkit.schema import DtkError
from tests.formats.every_reader import IMAGES, write_samples
from tests.formats.trials import mutate_bytes

READERS = [
    *("coco", "voc", "imagenet", "yolo", "cvat", "labelme", "openimages", "parquet"),
    *("darknet", "text", "kaggle"),
    *(f"{name} detections" for name in ("cvat", "labelme", "openimages", "parquet")),
    *("text detections", "yolo detections", "voc results", "coco results", "ultralytics"),
    "imagenet submission",
]
TEXT_READERS = [name for name in READERS if "parquet" not in name]
DECIMAL = re.compile(r"(?<![\w.\"])\d+\.\d+(?![\w.\"])")


def encode_with_declaration(text, encoding):
    return re.sub(r"encoding=.utf-8.", f'encoding="{encoding}"', text, flags=re.I).encode(encoding)


ACCEPTED_VARIANTS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines at the end": lambda text: f"{text}\n \n\n".encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
}
REJECTABLE_VARIANTS = {
    "UTF-16": lambda text: encode_with_declaration(text, "utf-16"),
    "blank lines between": lambda text: text.replace("\n", "\n\n").encode(),
    "old Mac line ends": lambda text: text.replace("\n", "\r").encode(),
    "decimal commas": lambda text: re.sub(r'(?<!version=")\b(\d+)\.(?=\d)', r"\1,", text).encode(),
    "numbers in quotes": lambda text: DECIMAL.sub(r'"\g<0>"', text).encode(),
    "tabs": lambda text: re.sub(r"(?<=\w) (?=\d)", "\t", text).encode(),
    "Windows paths": lambda text: re.sub(r"(?<=data)/|(?<=images)/", r"\\", text).encode(),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return write_samples(tmp_path_factory.mktemp("readers"))


@pytest.fixture
def sample(originals, reader, tmp_path):
    return originals[reader].copy(tmp_path / "données 数据 (copy 2)")


def test_every_format_has_a_sample(originals):
    assert sorted(originals) == sorted(READERS)
    truth_formats = {sample.load().format for sample in originals.values() if sample.truth is None}
    assert truth_formats == set(TRUTH_FORMATS)
    # Kaggle's submissions have no scores, and have tests of their own.
    detection_formats = {
        name.split()[0] for name, sample in originals.items() if sample.truth is not None
    }
    assert detection_formats == set(DETECTION_FORMATS) - {"imagenet-loc"}


@pytest.mark.parametrize("reader", TEXT_READERS)
def test_text_variant_gives_same_rows_or_raises(sample):
    for file in sample.list_annotation_files():
        text = file.read_text()
        for variant, save in (ACCEPTED_VARIANTS | REJECTABLE_VARIANTS).items():
            file.write_bytes(save(text))
            try:
                assert sample.read_rows() == sample.get_expected_rows(), (file.name, variant)
            except DtkError as error:
                assert variant in REJECTABLE_VARIANTS, (file.name, variant, error)
                assert file.name in str(error), (file.name, variant, error)
        file.write_text(text)


@pytest.mark.parametrize("reader", TEXT_READERS)
def test_utf16_is_read_with_encoding_option(sample):
    for file in sample.list_annotation_files():
        file.write_bytes(encode_with_declaration(file.read_text(), "utf-16"))
    assert sample.read_rows(encoding="utf-16") == sample.get_expected_rows()


@pytest.mark.parametrize("reader", READERS)
def test_system_files_and_upper_case_extensions_have_no_effect(sample):
    for file in list(sample.directory.rglob("*.*")):
        for name in (f"._{file.name}", ".DS_Store", "Thumbs.db", f"__MACOSX/{file.name}"):
            (file.parent / name).parent.mkdir(exist_ok=True)
            (file.parent / name).write_bytes(b"\0\5\x16\7\xff")
        if file.stem in IMAGES:
            file.rename(file.with_suffix(file.suffix.upper()))
    assert sample.read_rows() == sample.get_expected_rows()


@pytest.mark.parametrize("reader", READERS)
def test_mutated_files_load_or_raise_dtk_error(sample, tmp_path):
    files, outcomes = sample.list_annotation_files(), set()
    for seed in range(80):
        rng = random.Random(seed)
        file = rng.choice(files)
        original = file.read_bytes()
        file.write_bytes(mutate_bytes(original, rng))
        try:
            loaded = sample.load(skip_invalid=bool(seed % 2))
            assert np.isfinite((loaded if sample.truth else loaded.objects).box).all(), seed
            outcomes.add("read")
            if sample.truth is not None:
                dtk.evaluate(sample.truth, loaded)
            else:
                dtk.save(loaded, tmp_path / str(seed), rng.choice(WRITTEN_FORMATS))
        except DtkError:
            outcomes.add("rejected")
        file.write_bytes(original)
    assert outcomes == {"read", "rejected"}
