"""The committed test vectors are exactly what the generator writes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

VECTORS = Path(__file__).resolve().parents[2] / "test-vectors"
FILES = [
    f"{name}.jsonl"
    for name in (
        "pins",
        "key-rings",
        "records",
        "seals",
        "live-seals",
        "reports",
        "domain-keys",
        "credentials",
        "delegation",
        "revocation",
        "bundles",
        "trails",
        "schemas",
    )
]


def generate(folder: Path, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-B", str(folder / "generate.py"), *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def copy(tmp_path: Path) -> Path:
    return Path(shutil.copytree(VECTORS, tmp_path / "test-vectors"))


def test_the_vectors_have_not_drifted() -> None:
    result = generate(VECTORS, "--check")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("file", FILES)
def test_a_changed_file_is_named_and_left_alone(copy: Path, file: str) -> None:
    edited = (copy / file).read_bytes().replace(b'"expect":"OK"', b'"expect":"NO"', 1)
    (copy / file).write_bytes(edited)
    result = generate(copy, "--check")
    assert result.returncode == 1
    assert [line.split()[0] for line in result.stderr.splitlines()] == [file]
    assert (copy / file).read_bytes() == edited


def test_missing_files_are_named_and_written_again(copy: Path) -> None:
    for file in FILES:
        (copy / file).unlink()
    result = generate(copy, "--check")
    assert result.returncode == 1
    assert [line.split()[0] for line in result.stderr.splitlines()] == FILES
    assert generate(copy).returncode == 0
    assert all((copy / file).read_bytes() == (VECTORS / file).read_bytes() for file in FILES)
