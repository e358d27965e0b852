"""Writes the vector files from one seed, or with --check compares them with what it would."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from generator import (
    bundles,
    credentials,
    delegation,
    domain_keys,
    key_rings,
    live_seals,
    pins,
    records,
    reports,
    revocation,
    schemas,
    seals,
    trails,
)
from generator.common import Json

FILES: dict[str, Callable[[], Iterable[Json]]] = {
    "pins.jsonl": pins.vectors,
    "key-rings.jsonl": key_rings.vectors,
    "records.jsonl": records.vectors,
    "seals.jsonl": seals.vectors,
    "live-seals.jsonl": live_seals.vectors,
    "reports.jsonl": reports.vectors,
    "domain-keys.jsonl": domain_keys.vectors,
    "credentials.jsonl": credentials.vectors,
    "delegation.jsonl": delegation.vectors,
    "revocation.jsonl": revocation.vectors,
    "bundles.jsonl": bundles.vectors,
    "trails.jsonl": trails.vectors,
    "schemas.jsonl": schemas.vectors,
}


def render() -> dict[str, bytes]:
    """The content of each file."""
    names: set[str] = set()
    contents = {}
    for file, vectors in FILES.items():
        lines = []
        for vector in vectors():
            if vector["name"] in names:
                raise ValueError(f"two vectors are named {vector['name']}")
            names.add(vector["name"])
            lines.append(json.dumps(vector, separators=(",", ":")) + "\n")
        contents[file] = "".join(lines).encode("ascii")
    return contents


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 on drift")
    check = parser.parse_args().check
    status = 0
    for file, content in render().items():
        path = Path(__file__).with_name(file)
        if not check:
            path.write_bytes(content)
            print(f"{file}: {len(content.splitlines())} vectors")
        elif not path.is_file() or path.read_bytes() != content:
            print(f"{file} has drifted; run test-vectors/generate.py", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
