"""Compiles every `*_kernels.py` with Cython. `DTK_BOUNDS_CHECK=1` adds bounds checks."""

import os
import sys
from importlib.metadata import files
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

IS_CHECKED = os.environ.get("DTK_BOUNDS_CHECK") == "1"
IS_MSVC = sys.platform == "win32"
# IoU must round as the reference scorers do, so multiply and add may not be fused.
COMPILER_FLAGS = ["/O2", "/fp:precise"] if IS_MSVC else ["-O3", "-g0", "-ffp-contract=off"]
RUNTIME_MODULE = "datasets_toolkit._cython_runtime"
"""Cython's memoryview code, which would otherwise be most of each kernel's compile time."""
WORKER_COUNT = min(os.process_cpu_count() or 1, 16)


def find_header_directory(distribution: str, header: str) -> str:
    """Return the directory in which an installed build requirement has a library's sources."""
    return next(
        str(Path(path.locate()).parent) for path in files(distribution) if path.name == header
    )


def make_extension(path: Path) -> Extension:
    extension = Extension(
        ".".join(path.with_suffix("").parts), [path.as_posix()], extra_compile_args=COMPILER_FLAGS
    )
    if path.stem.removesuffix("_kernels") in ("header", "json", "row", "xml"):
        extension.language = "c++"
        extension.extra_compile_args = [*COMPILER_FLAGS, "/std:c++17" if IS_MSVC else "-std=c++17"]
    if path.name == "xml_kernels.py":
        extension.include_dirs = [find_header_directory("pugixml-cython", "pugixml.hpp")]
        extension.define_macros = [("PUGIXML_HEADER_ONLY", None), ("PUGIXML_NO_XPATH", None)]
    if path.name == "json_kernels.py":
        extension.include_dirs = [find_header_directory("pysimdjson", "simdjson.h")]
        # Each implementation adds compile time. AVX2, NEON or scalar is still chosen at run time.
        extension.define_macros = [
            ("SIMDJSON_IMPLEMENTATION_ICELAKE", "0"),
            ("SIMDJSON_IMPLEMENTATION_WESTMERE", "0"),
        ]
    return extension


def make_extensions() -> list[Extension]:
    """Return the cythonized extensions, with the slow C++ ones first to balance the threads."""
    # Each kind of build has its own directory, and a change of kind forces a rebuild.
    build_directory = Path("build", "checked" if IS_CHECKED else "plain")
    stamp_path = Path("build", "last-kind")
    stamp = f"{build_directory.name} {RUNTIME_MODULE}"
    has_switched = not stamp_path.exists() or stamp_path.read_text() != stamp
    stamp_path.parent.mkdir(exist_ok=True)
    stamp_path.write_text(stamp)
    kernel_paths = sorted(Path("datasets_toolkit").rglob("*_kernels.py"))
    extensions = cythonize(
        [
            Extension(RUNTIME_MODULE, [], extra_compile_args=COMPILER_FLAGS),
            *map(make_extension, kernel_paths),
        ],
        build_dir=str(build_directory),
        force=has_switched,
        nthreads=WORKER_COUNT,
        shared_utility_qualified_name=RUNTIME_MODULE,
        compiler_directives={
            "language_level": 3,
            "boundscheck": IS_CHECKED,
            "initializedcheck": IS_CHECKED,
            "wraparound": False,
            "cdivision": True,
        },
    )
    return sorted(extensions, key=lambda extension: extension.language != "c++")


if __name__ == "__main__":  # Cython's worker processes import this file.
    setup(ext_modules=make_extensions(), options={"build_ext": {"parallel": WORKER_COUNT}})
