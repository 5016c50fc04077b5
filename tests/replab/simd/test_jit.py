import inspect
import os
import pkgutil
import subprocess
import sys

import numba
import pytest

from replab.simd import jit

#: What we use of numba and llvmlite that they do not promise to keep, with the leading parameters that we pass.
PRIVATE = {
    "numba.core.cgutils:get_or_insert_function": "module fnty name",
    "numba.core.cgutils:get_item_pointer": "context builder aryty ary inds",
    "numba.core.cgutils:unpack_tuple": "builder tup",
    "numba.core.base:BaseContext.cast": "self builder val fromty toty",
    "numba.core.base:BaseContext.make_array": "self typ",
    "numba.core.codegen:get_host_cpu_features": "",
    "numba.core.datamodel.models:PrimitiveModel": "dmm fe_type be_type",
    "llvmlite.binding:get_host_cpu_name": "",
    "llvmlite.ir:IRBuilder.shuffle_vector": "self vector1 vector2 mask",
    "llvmlite.ir:IRBuilder.call": "self fn args name cconv tail fastmath",
    "llvmlite.ir:IRBuilder.load": "self ptr name align",
    "llvmlite.ir:VectorType.as_pointer": "self",
}
MOVED = "has moved in this numba or llvmlite: adapt replab/simd before raising the bounds in pyproject.toml"
KERNEL = """
from own.settings import VALUE
from replab.simd.jit import kernel

@kernel
def value():
    return VALUE
"""


@pytest.mark.parametrize("name", PRIVATE)
def test_a_private_function_is_where_we_call_it(name):
    try:
        parameters = " ".join(inspect.signature(pkgutil.resolve_name(name)).parameters)
    except (ImportError, AttributeError):
        pytest.fail(f"{name} {MOVED}")
    assert parameters.startswith(PRIVATE[name]), f"{name} {MOVED}"


def test_numba_still_caches_where_its_config_says_at_decoration(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert str(jit.kernel(lambda: 1).stats.cache_path).startswith(str(tmp_path)), f"config.CACHE_DIR {MOVED}"


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (jit, "get_host_cpu_name", lambda: "another"),
        (jit, "get_host_cpu_features", lambda: "+another"),
        (numba.config, "CPU_NAME", "another"),
        (numba.config, "CPU_FEATURES", "+another"),
    ],
)
def test_each_kind_of_cpu_has_its_own_folder(owner, name, value, tmp_path, monkeypatch):
    before = jit._digest.__wrapped__(tmp_path, "own")
    monkeypatch.setattr(owner, name, value)
    assert jit._digest.__wrapped__(tmp_path, "own") != before


@pytest.mark.parametrize("usable", [True, False])
def test_an_edit_elsewhere_in_the_package_reaches_the_kernel(usable, tmp_path):
    (tmp_path / "own/fast").mkdir(parents=True)
    (tmp_path / "own/fast/kernels.py").write_text(KERNEL)
    if not usable:
        (tmp_path / "cache").touch()
    command = [sys.executable, "-B", "-c", "from own.fast.kernels import value; print(value())"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for value in 1, 2:
        (tmp_path / "own/settings.py").write_text(f"VALUE = {value}")
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        assert int(result.stdout) == value
        assert ("cannot cache kernels" in result.stderr) != usable
    assert len(list(tmp_path.rglob("*.nbi"))) == 2 * usable
