"""Runs us and the peers side by side, prints the ratios, and fails if a target is missed."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import calls
import chains
import confinement
import frameworks
import gating
import live
import package
import ratios
import search
import server
import tables

COMPARISONS = {
    "pins": calls.pins,
    "tables": tables.audits,
    "records": tables.records,
    "live": live.seals,
    "search": search.searches,
    "frameworks": frameworks.searches,
    "credentials": calls.credentials,
    "server": server.requests,
    "python": package.batches,
    "trails": chains.verifications,
    "gate": gating.calls,
    "confinement": confinement.costs,
    "scan": gating.scans,
}
SIZES = {
    "sizes": tables.sizes,
    "trail-sizes": chains.sizes,
    "scan-hits": gating.hits,
    "attacks": confinement.attacks,
}
PARTS = [*COMPARISONS, *SIZES]


def main() -> int:
    parser = argparse.ArgumentParser(prog="cargo xtask bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    chosen = parser.parse_args().only

    is_met = True
    print(ratios.HEADER)
    for compare in (COMPARISONS[name] for name in COMPARISONS if name in chosen):
        with TemporaryDirectory() as folder:
            for ratio in compare(Path(folder)):
                print(ratio.row(), flush=True)
                is_met &= ratio.is_met
    for show in (SIZES[name] for name in SIZES if name in chosen):
        print()
        with TemporaryDirectory() as folder:
            show(Path(folder))
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
