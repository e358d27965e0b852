"""The drill, on 200 real embeddings and with real pins."""

import os
import re
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.format import write_array_header_1_0

from pinproof import PinproofError, drill
from pinproof.detectors import IsolationForestDetector, OneClassSVMDetector
from pinproof.drill import _attacks, _tuned
from pinproof.drill.__main__ import main
from pinproof.vectorpin import VerificationResult, Verifier, VerifyError
from support import CHUNKS, MINILM, ROOT, VECTORS

FILE = str(MINILM / "vectors.npy")
OTHER = np.random.default_rng(0).normal(size=(10, 64))
NARROW = VECTORS[:100, :16]


@pytest.fixture(scope="module")
def report():
    vectors = VECTORS.copy()
    report = drill.run(vectors, other=OTHER)
    assert vectors.tobytes() == VECTORS.tobytes()
    return report


@pytest.fixture(scope="module")
def outcomes(report):
    return {outcome.attack: outcome for outcome in report.outcomes}


def with_row(value):
    vectors = VECTORS.copy()
    vectors[157] = value
    return vectors


def test_pins_catch_every_changed_row_and_flag_no_clean_one(report):
    counts = [
        (outcome.changed, outcome.caught, outcome.false_alarms) for outcome in report.outcomes
    ]
    assert counts == [(0, 0, 0)] + 16 * [(100, 100, 0)]
    assert report and (report.fitted, report.held_out, report.dimensions) == (100, 100, 384)


def test_cosines_are_what_geometry_predicts(outcomes):
    expected = {
        "none": 1,
        "noise 0.01": (1 + 384 * 0.01**2) ** -0.5,
        "noise 0.05, length restored": (1 + 384 * 0.05**2) ** -0.5,
        "large rotation": np.cos(np.linspace(-np.pi / 2, np.pi / 2, 16)).mean(),
        "scaling 0.95": 1,
        "offset": (1 + 0.2**2) ** -0.5,
        "fragments": 7 / 8,
    }
    assert {attack: outcomes[attack].cosine for attack in expected} == pytest.approx(
        expected, rel=0.015
    )


def test_detectors_see_loud_noise_and_miss_the_rest(outcomes):
    def aucs(attack):
        return outcomes[attack].forest_auc, outcomes[attack].svm_auc

    assert aucs("none") == pytest.approx((0.5, 0.5))
    assert min(aucs("noise 0.05")) > 0.99
    assert outcomes["noise 0.05"].forest_flagged == 1 and outcomes["none"].forest_flagged < 0.3
    assert aucs("small rotation") == pytest.approx((0.5, 0.5), abs=0.04)
    assert outcomes["tuned against the forest"].forest_auc < 0.05
    assert outcomes["tuned against the SVM"].svm_auc < 0.2


def test_rotations_and_tuned_changes_keep_lengths():
    clean, rows = np.split(VECTORS[:, :33].astype("f8") * 40, 2)
    rotated = _attacks.rotate(rows, np.random.default_rng(0), 1, pairs=5)
    assert set((rotated != rows).sum(axis=1)) == {10}
    tuned = [
        _tuned.against_forest(rows, IsolationForestDetector(20).fit(clean)),
        _tuned.against_svm(rows, OneClassSVMDetector().fit(clean), clean),
    ]
    for changed in rotated, *tuned:
        np.testing.assert_allclose(_attacks.lengths(changed), _attacks.lengths(rows))
    for changed in tuned:
        assert (_attacks.unit(changed) * _attacks.unit(rows)).sum(axis=1).min() > 0.99 - 1e-9


def test_only_the_seed_decides_the_figures():
    report = drill.run(NARROW)
    assert drill.run(np.asfortranarray(NARROW.astype(">f4"))) == report
    assert drill.run(NARROW, seed=1) != report


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_rows_are_judged_in_their_own_type_and_may_stay_unchanged(dtype):
    # Most pairs of these rows are zeros, and scaling takes the rest past the largest float16.
    report = drill.run(np.eye(100, dtype=dtype) * 65000)
    changed = {outcome.attack: outcome.changed for outcome in report.outcomes}
    assert report and changed["none"] == 0 and changed["scaling 1.05"] == 50
    assert changed["small rotation, 5 pairs"] <= 10


def test_one_missed_row_is_not_rounded_away(report):
    missed = replace(report.outcomes[1], changed=100_000, caught=99_999)
    report = replace(report, outcomes=(missed,))
    assert not report and " 99.9% |" in str(report)


def test_the_command_prints_the_table_and_plots_it(report, tmp_path):
    np.save(tmp_path / "other.npy", OTHER)
    done = subprocess.run(
        [sys.executable, "-m", "pinproof.drill", FILE, "--other", "other.npy", "--plot", "a.svg"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT / "bindings/python")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, f"{report}\n"), done.stderr
    assert done.stdout.endswith(
        "OK: pins caught 1,600 of 1,600 changed rows, and flagged 0 clean ones.\n"
    )
    picture = (tmp_path / "a.svg").read_text("utf-8")
    assert all(f"<!-- {outcome.attack} -->" in picture for outcome in report.outcomes)


@pytest.mark.parametrize(
    ("verdict", "summary"),
    [
        (VerifyError.OK, "caught 0 of 700 changed rows, and flagged 0 clean"),
        (VerifyError.VECTOR_TAMPERED, "caught 700 of 700 changed rows, and flagged 800 clean"),
    ],
)
def test_the_command_fails_if_pins_do(verdict, summary, monkeypatch, capsys):
    result = VerificationResult(verdict is VerifyError.OK, verdict)
    monkeypatch.setattr(Verifier, "verify_batch", lambda _, pins, **__: [result] * len(pins))
    assert main([FILE, "--rows", "100"]) == 1
    printed = capsys.readouterr()
    assert f"FAILED: pins {summary}" in printed.out
    assert "fragments" not in printed.out and "give --other" in printed.err


@pytest.mark.parametrize(
    ("vectors", "options", "cause"),
    [
        (VECTORS[0], {}, r"vectors must have the shape \(rows, dimensions\), not \(384,\)"),
        (VECTORS[:99], {}, "too few rows in vectors: 99, and it takes 100"),
        (VECTORS[:, :1], {}, "one dimension"),
        (VECTORS.astype("i1"), {}, "float16, float32 or float64, not int8"),
        (with_row(np.nan), {}, "row 157 of vectors has nan"),
        (with_row(0), {}, "row 157 of vectors is all zeros"),
        (VECTORS, {"other": with_row(np.inf)}, "row 157 of other has inf"),
        (VECTORS, {"other": OTHER[:0]}, "too few rows in other: 0"),
        (VECTORS, {"rows": 5}, "too few rows asked for: 5"),
        (VECTORS, {"seed": -1}, "seed must not be negative"),
    ],
)
def test_bad_input_is_refused_by_cause(vectors, options, cause):
    with pytest.raises(PinproofError, match=cause) as refusal:
        drill.run(vectors, **options)
    assert refusal.value.code == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.npy"], "cannot read absent.npy .* No such file"),
        (["empty.npy"], "cannot read empty.npy .* EOF"),
        (["archive.npz"], "cannot read archive.npz .* magic string"),
        (["pickled.npy"], "cannot read pickled.npy .* Python objects"),
        ([FILE, "--other", "terabyte.npy"], "cannot read terabyte.npy .* greater than file size"),
        ([FILE, "--plot", "empty.npy"], "must end in one of .png"),
        ([FILE, "--plot", "absent/a.png"], "no folder absent"),
    ],
)
def test_the_command_names_a_bad_file(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.npy").touch()
    np.savez("archive.npz", OTHER)
    np.save("pickled.npy", np.array([{}]))
    with open("terabyte.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**30, 256)}
        write_array_header_1_0(file, header)
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert not printed.out and re.search(cause, printed.err)


@pytest.mark.parametrize("module", ["sklearn", "matplotlib"])
def test_a_missing_extra_is_named_before_any_work(module, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    assert main([FILE, "--plot", str(tmp_path / "a.png")]) == 2
    printed = capsys.readouterr()
    assert not printed.out and re.search(rf"import {module} .*pinproof\[drill\]", printed.err)


def test_the_example_embeds_batches_as_the_model_does_single_texts():
    example = runpy.run_path(str(ROOT / "examples" / "drill" / "embed.py"))
    model, load, _ = example["MODELS"]["minilm"]
    vectors = example["embed"](model, load(model), [chunk["text"] for chunk in CHUNKS[:20]])
    np.testing.assert_allclose(vectors, VECTORS[:20], atol=1e-5)
