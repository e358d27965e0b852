"""The drill's command line."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from pinproof import PinproofError
from pinproof.detectors._extras import require
from pinproof.detectors._matrix import invalid
from pinproof.drill import plot, run
from pinproof.drill._run import DEFAULT_ROWS

_PICTURES = ".png", ".svg", ".pdf"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m pinproof.drill",
        description="Attacks a copy of your vectors, and reports what detectors and pins catch.",
        epilog="Exits with 1 if pins miss a changed row or flag a clean one, and 2 on an error.",
    )
    add = parser.add_argument
    add("vectors", type=Path, help="a .npy matrix with a vector a row, which is only read")
    add("--other", type=Path, metavar="NPY", help="another model's vectors, for the fragments")
    add("--plot", type=Path, metavar="FILE", help=f"a picture to write: {', '.join(_PICTURES)}")
    add("--rows", type=int, default=DEFAULT_ROWS, help="the most rows to sample (%(default)s)")
    add("--seed", type=int, default=0, help="for the sample and the attacks (%(default)s)")
    return parser


def _load(path: Path) -> NDArray[Any]:
    """Maps the file, so that its size costs nothing and nothing in it is unpickled."""
    try:
        return open_memmap(path, mode="r")
    except (OSError, ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise invalid(f"cannot read {path} as a whole .npy file of numbers: {error}") from error


def _check_picture(path: Path) -> None:
    require("matplotlib", "drill")
    if path.suffix.lower() not in _PICTURES:
        raise invalid(f"the plot's name, {path}, must end in one of {', '.join(_PICTURES)}")
    if not path.parent.is_dir():
        raise invalid(f"there is no folder {path.parent} for the plot")


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    try:
        if args.plot:
            _check_picture(args.plot)
        vectors, other = _load(args.vectors), _load(args.other) if args.other else None
        report = run(vectors, other=other, rows=args.rows, seed=args.seed)
        print(report)
        if other is None:
            print("Fragments were left out: give --other to try them.", file=sys.stderr)
        if args.plot:
            plot(report, args.plot)
    except (PinproofError, ImportError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if report else 1


if __name__ == "__main__":
    sys.exit(main())
