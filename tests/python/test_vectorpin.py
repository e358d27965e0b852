import dataclasses
import multiprocessing
import pickle
import random
import sys
import threading
import tracemalloc
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
import vectorpin as reference
from cryptography.hazmat.primitives import serialization

from pinproof import PinproofError, _columns, vectorpin
from pinproof.stores import Guard, Record
from support import CHUNKS, MODEL, VECTORS

TEXTS, IDS = ([chunk[name] for chunk in CHUNKS] for name in ("text", "id"))
WHEN = datetime(2026, 5, 5, 12, tzinfo=UTC)
SIGNER = vectorpin.Signer.from_private_bytes(bytes(range(32)), "k")
VERIFIER = vectorpin.Verifier({"k": SIGNER.public_key_bytes()})


def script(module):
    """What a user of the reference might write. It returns all that it could observe."""
    signer = module.Signer.from_private_bytes(bytes(range(32)), "k")
    extra = {"vectorpin.record_id": "a", "é": "\U0001f600"}
    pin = signer.pin(
        "e\u0301", MODEL, VECTORS[0], timestamp=WHEN, extra=extra, model_hash="sha256:" + "0" * 64
    )
    wide = signer.pin(
        source="t", model=MODEL, vector=np.array([0.1, 0.2]), vec_dtype="f64", timestamp=WHEN
    )
    rounded = signer.pin("t", MODEL, np.array([0.1, 0.2]), timestamp=WHEN)
    verifier = module.Verifier({"k": signer.public_key()})
    late = module.Verifier({"k": module.KeyEntry(signer.public_key(), valid_until=WHEN)})
    early = module.Verifier({})
    unknown = early.verify(pin)
    early.add_key("k", signer.public_key_bytes(), valid_from=WHEN + timedelta(milliseconds=1))
    results = [
        verifier.verify(module.Pin.from_json(pin.to_json()), source="é", vector=VECTORS[0]),
        verifier.verify(module.Pin.from_dict(wide.to_dict()), vector=np.array([0.1, 0.2])),
        verifier.verify(pin, source="other"),
        verifier.verify(pin, vector=VECTORS[1]),
        verifier.verify(pin, vector=VECTORS[:1]),
        verifier.verify(pin, vector=np.full(384, np.nan)),
        verifier.verify(pin, expected_model="other"),
        verifier.verify(pin, expected_record_id="a", expected_collection_id="docs"),
        verifier.verify(pin, expected_record_id="b"),
        verifier.verify(pin, expected_tenant_id="t"),
        verifier.verify(
            dataclasses.replace(pin, header=dataclasses.replace(pin.header, model="x"))
        ),
        late.verify(pin),
        unknown,
        early.verify(pin),
    ]
    pins = [
        (made.to_json(), made.to_dict(), made.header.canonicalize(), made.sig, made.kid)
        for made in (pin, wide, rounded)
    ]
    verdicts = [
        (bool(result), result.ok, result.error.name, result.error.value) for result in results
    ]
    return pins, verdicts, signer.key_id, signer.private_key_bytes(), signer.public_key_bytes()


def test_a_script_switches_by_changing_its_import():
    assert script(vectorpin) == script(reference)
    assert {error.name: error.value for error in reference.VerifyError}.items() <= {
        error.name: error.value for error in vectorpin.VerifyError
    }.items()


@pytest.mark.parametrize("module", [vectorpin, reference], ids=["ours", "theirs"])
def test_what_is_refused_is_refused_alike(module):
    signer = module.Signer.generate("k")
    for refused in [
        lambda: signer.pin("t", MODEL, np.array([np.nan])),
        lambda: signer.pin("t", MODEL, np.zeros((2, 2))),
        lambda: signer.pin("t", "a\nb", np.zeros(2)),
        lambda: signer.pin("t", MODEL, np.zeros(2), extra={"a": 1}),
        lambda: module.Pin.from_json("{}"),
        lambda: module.Signer.generate(""),
        lambda: module.Signer.from_pem(b"", "k"),
    ]:
        with pytest.raises(ValueError):
            refused()


def test_keys_as_pem_and_never_in_a_repr_or_a_pickle():
    key = reference.Signer.generate("k")._private_key
    forms = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    plain = key.private_bytes(*forms, serialization.NoEncryption())
    locked = key.private_bytes(*forms, serialization.BestAvailableEncryption(b"pw"))
    signers = [
        vectorpin.Signer(key, "k"),
        vectorpin.Signer.from_pem(plain, "k", allow_unencrypted=True),
        vectorpin.Signer.from_pem(locked, "k", b"pw"),
    ]
    assert {signer.private_key_bytes() for signer in signers} == {key.private_bytes_raw()}
    assert repr(signers[0]) == "Signer(key_id='k')"
    with pytest.raises(TypeError):
        pickle.dumps(signers[0])


def test_bits_beyond_an_f32_pin_fail():
    pin, wide = SIGNER.pin("t", MODEL, VECTORS[0]), VECTORS[0].astype("f8")
    assert VERIFIER.verify(pin, vector=wide)
    assert VERIFIER.verify(pin, vector=np.nextafter(wide, 1)).error.name == "VECTOR_TAMPERED"


def fixed(vectors):
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])


TRIPLE = np.tile(VECTORS, (3, 1))
SPELLINGS = {
    "matrix": (TEXTS * 3, TRIPLE),
    "by column": (np.array(TEXTS * 3), np.asfortranarray(TRIPLE)),
    "big-endian": (tuple(TEXTS * 3), TRIPLE.astype(">f4")),
    "lists": (TEXTS * 3, TRIPLE.tolist()),
    "sliced": (pa.array(TEXTS * 4)[200:], fixed(np.tile(VECTORS, (4, 1)))[200:]),
    "chunked": (
        pa.chunked_array([TEXTS, [], TEXTS * 2], pa.large_string()),
        pa.chunked_array([list(VECTORS)] * 3, pa.large_list(pa.float32())),
    ),
    "views": (
        pa.array(TEXTS * 3, pa.string_view()),
        pa.array([[0], *TRIPLE.tolist()], pa.list_(pa.float64()))[1:],
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_batch_in_any_spelling_equals_single_calls(spelling):
    texts, vectors = SPELLINGS[spelling]
    pins = SIGNER.pin_batch(texts, MODEL, vectors, timestamp=WHEN)
    single = [
        SIGNER.pin(*row, timestamp=WHEN).to_json()
        for row in zip(TEXTS, [MODEL] * 200, VECTORS, strict=True)
    ]
    assert pins == single * 3
    pins[1], pins[599] = pins[2], None
    results = VERIFIER.verify_batch(pa.array(pins), sources=texts, vectors=vectors)
    faults = {row: result.error.name for row, result in enumerate(results) if not result}
    assert faults == {1: "VECTOR_TAMPERED", 599: "UNPINNED"}


def test_a_null_fails_its_row_and_ids_are_bound():
    ids = [0, np.int64(2**62 + 1), uuid.UUID(int=1), "x" * 2000, "e"]
    pins = SIGNER.pin_batch(TEXTS[:5], MODEL, VECTORS[:5], record_ids=ids, collection_id="docs")
    vectors = [None, [None, *VECTORS[1, 1:]], *VECTORS[2:5].tolist()]
    results = VERIFIER.verify_batch(
        pins,
        sources=[*TEXTS[:2], "\ud800", *TEXTS[3:5]],
        vectors=pa.array(vectors, pa.list_(pa.float32(), 384)),
        expected_record_ids=[*ids[:4], None],
        expected_collection_id="docs",
    )
    codes = ["VECTOR_MISSING", "PARSE_ERROR", "SOURCE_MISSING", "OK", "ID_MISSING"]
    assert [result.error.name for result in results] == codes
    with pytest.raises(PinproofError, match="4 sources for 5 rows"):
        VERIFIER.verify_batch(pins, sources=TEXTS[:4], vectors=None)
    with pytest.raises(PinproofError, match=r"\[SOURCE_MISSING\] row 1"):
        SIGNER.pin_batch(["a", None], MODEL, VECTORS[:2])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_numpy_and_arrow_are_not_copied(dtype):
    matrix, texts = np.ones((300, 4096), dtype), pa.array(["x" * 10_000] * 300)
    for column in matrix, fixed(matrix):
        assert np.shares_memory(_columns.vectors(column)[0][0], matrix)
    assert _columns.texts(texts)[0][0].ctypes.data == texts.buffers()[2].address
    tracemalloc.start()
    results = VERIFIER.verify_batch(
        SIGNER.pin_batch(texts, MODEL, matrix), sources=texts, vectors=matrix
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(results) and peak < matrix.nbytes / 4


def test_other_threads_run_during_a_batch():
    """With no switching by the clock, this thread goes on only if the other lets go of the GIL."""
    pins, steps = SIGNER.pin_batch(TEXTS, MODEL, VECTORS) * 20, []

    def work():
        steps.append("started")
        VERIFIER._native.verify(pins, (None, None, None), "{}")
        steps.append("ended")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=work)
        thread.start()
        steps.append("meanwhile")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert steps == ["started", "meanwhile", "ended"]


def batch_passes():
    pins = SIGNER.pin_batch(TEXTS * 3, MODEL, TRIPLE)
    assert all(VERIFIER.verify_batch(pins, sources=TEXTS * 3, vectors=TRIPLE))


def test_a_forked_child_can_work():
    batch_passes()
    child = multiprocessing.get_context("fork").Process(target=batch_passes, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_no_input_does_worse_than_raise():
    deep = []
    for _ in range(5000):
        deep = [deep]
    pin = SIGNER.pin("t", MODEL, [1.0]).to_json()
    odd = [
        None,
        0,
        -1,
        2**200,
        float("nan"),
        "",
        "\ud800",
        "\0",
        b"\xff",
        pin,
        pin[:-2],
        "[" * 99_999,
    ]
    odd += [
        [],
        [None],
        [[]],
        [pin],
        [[1.0]],
        ["t"],
        {},
        {1: 2},
        deep,
        object(),
        datetime.max,
        np.zeros((0, 0)),
    ]
    odd += [
        np.zeros((1, 0)),
        np.array(1.0),
        np.array([1j]),
        pa.array([1]),
        pa.nulls(1),
        pa.array([[None]]),
    ]
    guard, draw = Guard(signer=SIGNER, model=MODEL, cover=["a"]), random.Random(5)
    calls = [
        lambda a, b, c: VERIFIER.verify(a, source=b, vector=c),
        lambda a, b, c: VERIFIER.verify_batch(a, sources=b, vectors=c),
        lambda a, b, c: SIGNER.pin_batch(a, MODEL, b, record_ids=c),
        lambda a, b, c: SIGNER.pin("t", MODEL, [1.0], timestamp=a, extra=b, model_hash=c),
        lambda a, b, c: vectorpin.Verifier({"k": vectorpin.KeyEntry(a, b, c)}),
        lambda a, b, c: (vectorpin.Pin.from_json(a), vectorpin.Verifier.from_jwks(b)),
        lambda a, b, c: guard.sign("docs", [Record(a, b, "t", {"a": c})]),
    ]
    for _ in range(3000):
        # A panic is no Exception, so it would fail the test.
        with suppress(Exception):
            draw.choice(calls)(*draw.choices(odd, k=3))
    for value in odd:
        assert bool(VERIFIER.verify(value)) == (value is pin)
        assert len(guard.check("docs", [Record(value, value, value, {"vectorpin": value})])) == 1
