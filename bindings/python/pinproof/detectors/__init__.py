"""Flags unusual vectors, as a first filter before an existing table is signed.

It is no more than that: a row that passes may still have been changed. It needs the extra
`detectors`.
"""

from pinproof.detectors.base import BaseDetector
from pinproof.detectors.isolation_forest import IsolationForestDetector
from pinproof.detectors.one_class_svm import OneClassSVMDetector

__all__ = ["BaseDetector", "IsolationForestDetector", "OneClassSVMDetector"]
