"""Attacks a copy of your vectors, and reports what detectors and pins catch.

Call `run`, or `python -m pinproof.drill VECTORS.npy`. It needs the extra `drill`.
"""

from pinproof.drill._plot import plot
from pinproof.drill._report import Outcome, Report
from pinproof.drill._run import run

__all__ = ["Outcome", "Report", "plot", "run"]
