"""Font fallback: finds an installed font that has a glyph for a character."""

from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontProperties, findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font

from datasets_toolkit.report.table import escape_control_characters

_DEFAULT_FONT_PATH = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
_STYLE_KEYWORDS = ("bold", "black", "light", "thin", "italic", "oblique", "serif", "mono")


def escape_missing_glyphs(text: str) -> str:
    """Replace each character that no font has with its escape sequence, such as \\u732b."""
    return "".join(
        character if find_font_file(character) else ascii(character)[1:-1]
        for character in escape_control_characters(text)
    )


def find_font_families(text: str) -> list[str]:
    """Return the font families that Matplotlib needs to render `text`, in fallback order."""
    return [_register_font(path) for path in dict.fromkeys(map(find_font_file, text)) if path]


@cache
def find_font_file(character: str) -> str | None:
    """Return the path of a font that has a glyph for `character`, or None."""
    if character.isascii() or _has_glyph(_DEFAULT_FONT_PATH, character):
        return _DEFAULT_FONT_PATH
    return next((path for path in _list_system_fonts() if _has_glyph(path, character)), None)


@cache
def _list_system_fonts() -> list[str]:
    """List font files, regular styles first. Matplotlib's own cache omits newly installed fonts."""

    def get_sort_key(path: str) -> tuple[int, str]:
        return sum(keyword in Path(path).name.lower() for keyword in _STYLE_KEYWORDS), path

    # macOS's Last Resort font has a placeholder glyph for every character.
    paths = (path for path in findSystemFonts() if "LastResort" not in path)
    return sorted(paths, key=get_sort_key)


def _has_glyph(font_path: str, character: str) -> bool:
    try:
        font = FT2Font(font_path)
    except OSError, RuntimeError:  # FreeType cannot load it, as with a colour bitmap font.
        return False
    return font.scalable and font.get_char_index(ord(character)) != 0


@cache
def _register_font(font_path: str) -> str:
    """Add a font to Matplotlib's font manager, and return its family name."""
    fontManager.addfont(font_path)
    return FontProperties(fname=font_path).get_name()
