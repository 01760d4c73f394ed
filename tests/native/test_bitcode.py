import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ppl
from ppl.native import Library, bitcode, host, portable, target_machine

MODULE = "tests.native.example_kernels"
ROOT = Path(ppl.__file__).parent
# The functions of C99's <math.h> that every system has under the same name.
STANDARD = {"exp", "expm1", "lgamma", "log", "log1p", "log2", "pow", "sqrt", "tan", "tanh"}


def built(module):
    return bitcode.split(bitcode.find(module) or bitcode.make(module))


def test_every_kernel_module_that_is_used_is_shipped():
    text = "".join(file.read_text("utf-8") for file in ROOT.rglob("*.py"))
    used = set(re.findall(r'Library\("([\w.]+)"\)', text))
    assert len(used) > 30 and used == set(bitcode.kernel_modules())


@pytest.mark.parametrize("module", bitcode.kernel_modules())
def test_bitcode_names_no_processor_and_no_system(module):
    description, code = built(module)
    assert {name for name in description["needs"] if not name.startswith("llvm.")} <= STANDARD
    with host.LLVM_LOCK:
        text = str(host.binding().parse_bitcode(code))
    assert not re.search(r'llvm\.(x86|aarch64)|"target-(cpu|features)"|\basm\b|x86_fp80', text)


@pytest.mark.parametrize(
    "triple, cpu, magic",
    [
        ("arm64-apple-darwin", "apple-m1", b"\xcf\xfa\xed\xfe"),
        ("x86_64-apple-darwin", "x86-64", b"\xcf\xfa\xed\xfe"),
        ("aarch64-unknown-linux-gnu", "generic", b"\x7fELF"),
        ("x86_64-pc-windows-msvc", "x86-64", b"\x64\x86"),
    ],
)
def test_bitcode_becomes_an_object_for_other_platforms(triple, cpu, magic):
    for module in "ppl.compiler.kernels.team", "ppl.steps.hmc.nuts_kernel":
        code = portable.machine_code(built(module)[1], target_machine(2, triple, cpu))
        assert code.startswith(magic)


@pytest.fixture
def package(monkeypatch, tmp_path):
    """An empty cache and an empty package, and a list of the builds, which reuse a real one."""
    Library(MODULE).load()
    payload, builds = bitcode.find(MODULE), []
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(bitcode, "SHIPPED", tmp_path / "shipped")
    monkeypatch.setattr(bitcode, "_build", lambda module: builds.append(module) or payload)
    return builds, bitcode.split(payload)[0]


def test_shipped_bitcode_needs_no_numba_and_without_it_the_error_says_what_to_do(
    package, monkeypatch
):
    builds, description = package
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(ImportError, match="Install ppl again"):
        Library(MODULE).load()
    bitcode.ship([MODULE], description["numba"])
    assert Library(MODULE).address("apply") and builds == [MODULE]


def test_a_second_build_keeps_only_what_is_current(package):
    builds, description = package
    bitcode.ship([MODULE], description["numba"])
    files = set(bitcode.SHIPPED.iterdir())
    (bitcode.SHIPPED / "old.bc").touch()
    bitcode.ship([MODULE], description["numba"])
    assert set(bitcode.SHIPPED.iterdir()) == files and len(builds) == 1
    bitcode.ship([MODULE], "another numba")
    assert len(builds) == 2


def test_bitcode_of_a_newer_llvm_is_refused_by_name(package, monkeypatch):
    monkeypatch.setattr(host.binding(), "llvm_version_info", (package[1]["llvm"] - 1, 0, 0))
    with pytest.raises(ImportError, match="Upgrade llvmlite"):
        Library(MODULE).load()


def test_the_users_numba_settings_do_not_reach_a_build(tmp_path):
    (tmp_path / ".numba_config.yaml").write_text("disable_jit: 1\n")
    script = f"import sys; sys.path[:] = {sys.path!r}; from ppl.native import Library;"
    script += "Library('tests.native.example_kernels').load()"
    settings = {"PPL_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "1"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | settings, check=True
    )


def test_the_c_library_is_asked_before_llvm(monkeypatch):
    """LLVM's own search finds the old msvcrt on Windows, also for the calls behind intrinsics."""
    supplied = {}
    monkeypatch.setattr(host.binding(), "add_symbol", supplied.__setitem__)
    host._supply(["llvm.exp.v4f64", "tanh", "llvm.smax.i64"], {})
    assert supplied == {name: host._in_c_library(name) for name in ("exp", "tanh", "fmod")}
    assert all(supplied.values())
