"""Other CPUs, no compiler, and a kernel cache that is damaged, shared or not writable."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nltfast

PROGRAM = "import nltfast as nlt; print(nlt.transform([[2, 3]] * 3000, 2)[-1].sum())"


def start(*arguments, cwd=None, **settings):
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    command = [sys.executable, "-W", "error", *arguments]
    return subprocess.Popen(command, env=environment, cwd=cwd, stdout=subprocess.PIPE, text=True)


def output(child):
    return child.communicate()[0].strip()


@pytest.mark.parametrize(
    ("settings", "lanes"),
    [
        ({"NUMBA_DISABLE_JIT": 1}, []),
        ({"NUMBA_CPU_NAME": "generic"}, ["8"]),
        ({"NUMBA_CPU_NAME": "haswell"}, []),
    ],
    ids=["no compiler", "eight lanes without FMA", "haswell"],
)
def test_kernels(settings, lanes):
    if "haswell" in settings.values() and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("needs an x86 processor")
    script = Path(__file__).with_name("every_kernel.py")
    assert (
        output(start(script, *lanes, PYTHONPATH=script.parents[1], **settings))
        == "all kernels agree"
    )


def test_four_processes_fill_one_cache_and_damage_is_mended(tmp_path):
    children = [start("-c", PROGRAM, NUMBA_CACHE_DIR=tmp_path) for _ in range(4)]
    assert list(map(output, children)) == ["25.0"] * 4
    first, second = sorted(tmp_path.rglob("*.nbc"))
    size = second.stat().st_size
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[: size // 2])
    assert output(start("-c", PROGRAM, NUMBA_CACHE_DIR=tmp_path)) == "25.0"
    stamps = [path.stat().st_mtime_ns for path in (first, second)]
    assert first.stat().st_size and second.stat().st_size > size // 2
    assert output(start("-c", PROGRAM, NUMBA_CACHE_DIR=tmp_path)) == "25.0"
    assert stamps == [path.stat().st_mtime_ns for path in (first, second)]


def test_with_nowhere_to_write(tmp_path):
    """A file stands where the cache folder would be, since permissions do not stop root."""
    (tmp_path / "file").touch()
    assert output(start("-c", PROGRAM, NUMBA_CACHE_DIR=tmp_path / "file" / "x")) == "25.0"


def test_nothing_is_written_beside_the_package(tmp_path):
    copy = tmp_path / "nltfast"
    shutil.copytree(
        Path(nltfast.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    before = set(copy.rglob("*"))
    places = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": tmp_path / "cache"}
    child = start("-B", "-c", f"{PROGRAM}; print(nlt.__file__)", cwd=tmp_path, **places)
    assert output(child).splitlines() == ["25.0", str(copy / "__init__.py")]
    assert set(copy.rglob("*")) == before and list((tmp_path / "cache").rglob("*.nbc"))


@pytest.mark.parametrize(
    ("edited", "counts"),
    [
        ("_kernels/small", True),
        ("_kernels/tiles", True),
        ("_support/arrays", True),
        ("_kernels/csr", False),
    ],
)
def test_a_cached_kernel_is_named_after_all_that_it_imports(edited, counts, monkeypatch):
    from nltfast._kernels.numba_internals import _sources_digest

    digest, read = _sources_digest.__wrapped__, Path.read_text
    before = digest("nltfast._kernels.small")

    def read_edited(path, encoding):
        return read(path, encoding) + ("#" if path.match(f"{edited}.py") else "")

    monkeypatch.setattr(Path, "read_text", read_edited)
    assert (digest("nltfast._kernels.small") != before) == counts


@pytest.mark.parametrize(
    "removal",
    [
        "numba.core.dispatcher.Dispatcher._cache = property(lambda _: NullCache(), lambda *_: 0)",
        "del numba.core.compiler.CompileResult._reduce, numba.core.cpu._options_mixin._nrt",
    ],
)
def test_numba_may_remove_a_private_interface(removal, tmp_path):
    imports = "import numba; from numba.core.caching import NullCache"
    child = start("-c", f"{imports}; {removal}; {PROGRAM}", NUMBA_CACHE_DIR=tmp_path)
    assert output(child) == "25.0" and not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize(("setting", "after"), [("enable", "True"), ("disable", "False")])
def test_loading_a_kernel_leaves_the_garbage_collector_as_it_was(setting, after):
    program = f"import gc; gc.{setting}(); {PROGRAM}; print(gc.isenabled())"
    assert output(start("-c", program)).split() == ["25.0", after]


def test_importing_loads_no_compiler_and_no_extra():
    heavy = {
        "numba",
        "scipy",
        "pandas",
        "pyarrow",
        "dask",
        "matplotlib",
        "sklearn",
        "click",
        "tqdm",
    }
    assert output(start("-c", f"import sys, nltfast; print({heavy} & set(sys.modules))")) == "set()"
