"""Other people's programs, made with the archive's CMake packages and the Python client."""

import os
import shutil
from pathlib import Path

import pytest
from installed import PACKAGES, PLAINTEXT, TOOLCHAIN, TREE, output_of

SEALED_ABC = "dc3b500cc82109d925026ff0f6959a051811f1\n"


def build(folder, compiler, prefixes, *options, **environment):
    shutil.copytree(Path(__file__).parent, folder / "source")
    cmake, ninja = shutil.which("cmake"), shutil.which("ninja")
    options = [*options, f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
    options += ["-GNinja", f"-DCMAKE_PREFIX_PATH={';'.join(map(str, prefixes))}"]
    output_of(cmake, "-S", folder / "source", "-B", folder, *options, env=os.environ | environment)
    output_of(ninja, "-C", folder, env=os.environ | environment)


def test_the_cipher_built_alone(tmp_path):
    build(tmp_path, shutil.which("g++"), [PACKAGES / "cipher"])
    assert output_of(tmp_path / "example") == SEALED_ABC


def test_the_cipher_with_the_systems_compiler(tmp_path):
    if not Path("/usr/bin/g++").exists():
        pytest.skip("the system has no g++")
    build(tmp_path, "/usr/bin/g++", [TREE], PATH="/usr/bin:/bin")
    assert output_of(tmp_path / "example") == SEALED_ABC


def test_the_c_api_with_no_cpp_compiler(tmp_path):
    options = f"-DCMAKE_C_COMPILER={shutil.which('gcc')}", f"-DCMAKE_PREFIX_PATH={TREE}"
    output_of("cmake", "-S", Path(__file__).parent / "c", "-B", tmp_path, "-GNinja", *options)
    output_of("ninja", "-C", tmp_path)
    assert output_of(tmp_path / "example") == SEALED_ABC


def test_the_gpu_library(tmp_path):
    if not any(TREE.glob("lib*/libsm4gpu.a")):
        assert not os.environ.get("CI")
        pytest.skip("built without CUDA")
    build(tmp_path, shutil.which("g++"), [TREE, TOOLCHAIN / "env"], "-DWITH_GPU=ON")
    assert output_of(tmp_path / "gpu_example").startswith("GPU 0: ")


def test_the_cpp_client(daemon, tmp_path):
    build(tmp_path, shutil.which("g++"), [TREE, TOOLCHAIN / "env"], "-DWITH_CLIENT=ON")
    (tmp_path / "plain").write_bytes(PLAINTEXT)
    output_of(tmp_path / "client_example", cwd=tmp_path, env={"SM4D_SERVER": daemon.address})
    assert daemon.ctl("decrypt", tmp_path / "sealed") == PLAINTEXT


@pytest.mark.parametrize("source", ["wheels", "git", "pure"])
def test_the_python_client(daemon, tmp_path, source):
    (tmp_path / "plain").write_bytes(PLAINTEXT)
    script = """import sm4d
sm4d.Client().encrypt_object("k", "plain", "sealed")
print(sm4d.__file__)"""
    python = PACKAGES / source / "bin/python"
    place = "auto" if source == "pure" else "client"
    settings = {"SM4D_SERVER": daemon.address, "SM4D_CIPHER_IN": place}
    module = output_of(python, "-c", script, cwd=tmp_path, env=settings)
    assert Path(module).is_relative_to(PACKAGES / source)
    assert daemon.ctl("decrypt", tmp_path / "sealed") == PLAINTEXT
