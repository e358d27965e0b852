"""The detectors, beside the reference's and on real embeddings."""

import inspect
import sys

import numpy as np
import pytest
from sklearn.svm import OneClassSVM
from vectorpin.detectors.isolation_forest import IsolationForestDetector as Reference

from pinproof import PinproofError
from pinproof.detectors import BaseDetector
from pinproof.detectors.isolation_forest import IsolationForestDetector
from pinproof.detectors.one_class_svm import OneClassSVMDetector
from support import VECTORS

CLEAN, HELD_OUT = VECTORS[::2], VECTORS[1::2]
NOISY = HELD_OUT + np.random.default_rng(0).normal(0, 0.1, HELD_OUT.shape).astype("f4")
SUSPECT = np.concatenate([VECTORS, NOISY])
KINDS = [IsolationForestDetector, OneClassSVMDetector]


@pytest.fixture(scope="module", params=KINDS)
def fitted(request):
    return request.param().fit(CLEAN)


def with_element(value):
    vectors = CLEAN.astype("f8")
    vectors[7, 3] = value
    return vectors


@pytest.mark.parametrize("method", ["__init__", "fit", "score", "decide"])
def test_the_arguments_and_defaults_are_the_references(method):
    ours, theirs = (
        [
            (parameter.name, parameter.kind, parameter.default)
            for parameter in inspect.signature(function).parameters.values()
        ]
        for function in (getattr(IsolationForestDetector, method), getattr(Reference, method))
    )
    assert ours == theirs


@pytest.mark.parametrize("arguments", [(), (30, 0.2, 7)])
def test_the_forest_answers_as_the_reference_does(arguments):
    ours, theirs = (kind(*arguments).fit(CLEAN) for kind in (IsolationForestDetector, Reference))
    scores = theirs.score(SUSPECT)
    np.testing.assert_array_equal(ours.score(SUSPECT), scores, strict=True)
    for threshold in None, 0, np.sort(scores)[150]:
        expected = theirs.decide(SUSPECT, threshold)
        np.testing.assert_array_equal(ours.decide(SUSPECT, threshold), expected, strict=True)


@pytest.mark.parametrize("options", [{}, {"nu": 0.3, "gamma": 2.0}, {"kernel": "linear"}])
def test_the_svm_answers_as_scikit_learn_does(options):
    """The reference has no SVM."""
    ours = OneClassSVMDetector(**options).fit(CLEAN)
    theirs = OneClassSVM(**{"nu": 0.05} | options).fit(CLEAN)
    np.testing.assert_array_equal(ours.score(SUSPECT), -theirs.decision_function(SUSPECT))
    np.testing.assert_array_equal(ours.decide(SUSPECT), theirs.predict(SUSPECT) == -1)


def test_loud_noise_is_flagged_and_scores_above_every_clean_row(fitted):
    assert isinstance(fitted, BaseDetector)
    assert fitted.decide(NOISY).all()
    assert fitted.score(NOISY).min() > fitted.score(HELD_OUT).max()


def test_lists_and_empty_batches_are_scored(fitted):
    np.testing.assert_array_equal(fitted.score(NOISY[:3].tolist()), fitted.score(NOISY[:3]))
    np.testing.assert_array_equal(fitted.decide(NOISY[:0]), np.empty(0, bool), strict=True)


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [
        (CLEAN[0], r"shape \(rows, dimensions\), not \(384,\)"),
        (CLEAN[:, :0], r"not \(100, 0\)"),
        ([[1.0, 2.0], [1.0]], "not all of one length"),
        ([["a"], ["b"]], "must hold numbers, not <U1"),
        (with_element(np.nan), r"row 7 of \w+ has nan in dimension 3"),
        (with_element(-np.inf), "has -inf"),
        (with_element(1e300), "finite as a float32"),
    ],
)
def test_bad_vectors_are_refused_by_cause(fitted, vectors, cause):
    for call in type(fitted)().fit, fitted.score, fitted.decide:
        with pytest.raises(PinproofError, match=cause) as refusal:
            call(vectors)
        assert refusal.value.code == "INVALID_ARGUMENT"


def test_misuse_is_refused_by_cause(fitted):
    with pytest.raises(RuntimeError, match="not fitted"):
        type(fitted)().decide(CLEAN)
    with pytest.raises(PinproofError, match="too few rows in clean: 1"):
        type(fitted)().fit(CLEAN[:1])
    with pytest.raises(PinproofError, match="has 10 dimensions, and .* fitted on 384"):
        fitted.score(CLEAN[:, :10])
    with pytest.raises(PinproofError, match="threshold is NaN"):
        fitted.decide(CLEAN, float("nan"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_extra_is_named(kind, monkeypatch):
    for module in "sklearn.ensemble", "sklearn.svm":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pinproof\[detectors\]"):
        kind()
