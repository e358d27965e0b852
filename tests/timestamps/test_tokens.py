"""Which authorities, answers and tokens are accepted. Both programs share this code."""

import re
import socket
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from identities import Authority
from servers.tsa import GRANTED, ISSUER, TIME_STAMPING, days, der, reply
from servers.web import Answer

SERVER_AUTH = ExtendedKeyUsageOID.SERVER_AUTH


@pytest.fixture
def token(trail):
    return Path(f"{trail}.tsr")


@pytest.fixture
def refusal(anchor, token):
    """What `anchor` says when it fails, having written nothing."""

    def run(tsa, *flags):
        done = anchor(tsa, *flags, code=1)
        assert not list(token.parent.glob("*.tsr*")) and not done.stdout
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("rsa", {"ess_cert_id_alg": "sha1"}),
        ("rsa", {"signer_digest": "sha384", "ess_cert_id_chain": "yes"}),
        ("rsa", {"signer_digest": "sha512", "ess_cert_id_alg": "sha512"}),
        ("p256", {"accuracy": "secs:1, millisecs:500", "ordering": "yes", "tsa_name": "yes"}),
        ("p256", {"signer_digest": "sha384", "clock_precision_digits": 6}),
        ("p384", {"default_policy": "2.25.329800735698586629295641978511506172918"}),
        ("p384", {"signer_digest": "sha384", "issuer_extensions": [ISSUER, TIME_STAMPING]}),
        # The signer's certificate is then in the token twice.
        ("p256", {"certs": "signer.pem", "is_self_signed": True}),
    ],
)
def test_we_and_openssl_accept_the_stored_token(start_tsa, anchor, judge, trail, kind, settings):
    tsa, before = start_tsa(kind, **settings), datetime.now(UTC).replace(microsecond=0)
    if settings.get("is_self_signed"):
        tsa.root = tsa.signer
    assert anchor(tsa, "--tsa-cert", tsa.root).stderr == ""
    assert tsa.openssl_accepts(trail)
    result = judge(tsa.root)
    assert result["verdict"] == "verified"
    assert before <= datetime.fromisoformat(result["anchored"]["time"]) <= datetime.now(UTC)


def test_the_request_has_a_hash_and_a_fresh_nonce(tsa, anchor):
    assert "CN=Test TSA, which is not checked without --tsa-cert" in anchor(tsa).stderr
    anchor(tsa)
    first, second = tsa.requests
    assert first.headers["content-type"] == "application/timestamp-query"
    assert first.body != second.body and len(first.body) < 100


def test_a_token_that_openssl_asked_for_is_accepted(tsa, judge, failure, trail, token):
    token.write_bytes(tsa.respond(tsa.query(trail, "-sha256", "-cert", "-no_nonce")))
    assert judge(tsa.root)["verdict"] == "verified"
    token.write_bytes(tsa.respond(tsa.query(trail, "-sha256")))
    assert "does not hold the certificate" in failure(tsa.root)
    token.write_bytes(tsa.respond(tsa.query(trail, "-sha512", "-cert")))
    assert "for its imprint, which is not supported" in failure(tsa.root)


def test_any_certificate_of_the_chain_can_be_trusted_in_any_form(start_tsa, anchor, judge, gate):
    tsa, other = start_tsa(), start_tsa()
    anchor(tsa)
    text = tsa.root.read_text()
    for file in [
        tsa.signer,
        tsa.folder / "chain.pem",
        gate.write("root.der", tsa.openssl("x509", "-in", tsa.root, "-outform", "DER")),
        gate.write("both.pem", other.root.read_text() + text),
        gate.write("windows.pem", text.replace("\n", "\r\n").encode("utf-16")),
    ]:
        assert judge(file)["verdict"] == "verified", file


def test_a_self_signed_authority_may_be_marked_as_an_issuer(start_tsa, anchor, judge, failure):
    tsa, other = (start_tsa(is_self_signed=True, extensions=[TIME_STAMPING, ISSUER]) for _ in "ab")
    anchor(tsa)
    assert judge(tsa.signer)["verdict"] == "verified"
    assert "is not trusted" in failure(other.signer)


def test_another_authority_of_the_same_name_is_refused(start_tsa, anchor, refusal, failure):
    tsa, other = start_tsa(), start_tsa()
    assert "leads to none of the given certificates" in refusal(tsa, "--tsa-cert", other.root)
    anchor(tsa)
    assert '"CN=Test TSA", which is not trusted' in failure(other.root)
    assert "is not trusted" in failure(other.signer)


@pytest.mark.parametrize(
    "extensions",
    [
        [(x509.BasicConstraints(False, None), True)],
        [(x509.ExtendedKeyUsage([SERVER_AUTH]), True)],
        [(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.TIME_STAMPING, SERVER_AUTH]), True)],
        [(TIME_STAMPING[0], False)],
        [TIME_STAMPING, (x509.KeyUsage(False, False, True, *[False] * 6), True)],
    ],
)
def test_a_certificate_for_something_else_is_refused(
    start_tsa, tsa, refusal, failure, trail, token, extensions
):
    unfit = start_tsa(extensions=extensions)
    unfit.answer = lambda request: reply(unfit.sign(tsa.content(request.body)))
    assert "not for timestamping" in refusal(unfit)
    token.write_bytes(unfit.sign(tsa.content(tsa.query(trail, "-cert"))))
    assert not unfit.openssl_accepts(trail)
    for trusted in (unfit.root, unfit.signer):
        assert "not for timestamping" in failure(trusted)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"issuer_valid": (-9, -8)}, "an issuer's certificate was not valid at"),
        ({"issuer_extensions": [(x509.BasicConstraints(False, None), True)]}, "EndEntityUsedAsCa"),
        ({"issuer_extensions": [ISSUER, (x509.ExtendedKeyUsage([SERVER_AUTH]), False)]}, "may not"),
        ({"valid": (-9, -8)}, "its certificate is valid only from"),
        ({"valid": (8, 9)}, "its certificate is valid only from"),
        ({"signer_digest": "sha1"}, "the hash 1.3.14.3.2.26, which is not supported"),
        ({"signer_digest": "sha512"}, "signature algorithm 1.2.840.10045.4.3.4"),
        ({"digests": "sha512"}, "status 2: badAlg; Message digest algorithm is not supported"),
    ],
)
def test_a_refusal_names_its_cause(start_tsa, refusal, options, reason):
    tsa = start_tsa(**options)
    assert reason in refusal(tsa, "--tsa-cert", tsa.root)


def test_a_token_outlives_its_certificates(start_tsa, anchor, judge):
    tsa, then = start_tsa(valid=(-9, -7), issuer_valid=(-9, -7)), days(-8)
    tsa.set_clock(then)
    anchor(tsa)
    assert judge(tsa.root)["anchored"]["time"] == then.strftime("%Y-%m-%dT%H:%M:%SZ")


def test_a_signature_that_is_not_a_timestamp_is_refused(tsa, failure, trail, token):
    content = tsa.content(tsa.query(trail, "-cert"))
    token.write_bytes(tsa.sign(content, flags=[]))
    assert "the signing certificate attribute is missing" in failure(tsa.root)
    token.write_bytes(tsa.sign(content, flags=["-noattr"]))
    assert "not an RFC 3161 response" in failure(tsa.root)
    other = tsa.sign(content, content_type="1.2.840.113549.1.9.16.1.5")
    token.write_bytes(other)
    assert "the TSTInfo is missing" in failure(tsa.root)
    # The first of the two content types is not signed.
    prefix = bytes.fromhex("2a864886f70d01091001")
    token.write_bytes(other.replace(prefix + b"\5", prefix + b"\4", 1))
    assert "the signed content type" in failure(tsa.root)


def test_a_changed_time_or_signature_is_refused(tsa, anchor, failure, token):
    anchor(tsa)
    good = token.read_bytes()
    token.write_bytes(re.sub(rb"(?<=\x18\x0f)\d{4}", b"2001", good, count=1))
    assert "its content is not what was signed" in failure(tsa.root)
    token.write_bytes(good[:-1] + bytes([good[-1] ^ 1]))
    assert "its signature is not valid" in failure(tsa.root)


def test_no_flipped_byte_changes_what_is_proved(tsa, anchor, judge, token):
    """A few bytes are not signed, such as the versions, and decide nothing."""
    anchor(tsa)
    good, proved = token.read_bytes(), judge(tsa.root)["anchored"]
    offsets, accepted = range(0, len(good), 7), 0
    for at in offsets:
        token.write_bytes(good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :])
        result = judge(tsa.root)
        assert (result["verdict"], result["anchored"]) in [("failed", None), ("verified", proved)]
        accepted += result["verdict"] == "verified"
    assert accepted <= 5


def test_a_file_that_is_no_token_fails(tsa, anchor, failure, token):
    assert "there is no timestamp run.jsonl.tsr" in failure(tsa.root)
    anchor(tsa)
    good = token.read_bytes()
    for bad in [b"", good[:1], good[:-1], good + b"\0", der(0x30, GRANTED), b"\x30\x80" * 9000]:
        token.write_bytes(bad)
        assert "not an RFC 3161 response" in failure(tsa.root)
    token.write_bytes(bytes(1 << 20))
    assert "over the limit" in failure(tsa.root)


def test_an_old_answer_or_one_for_another_file_is_refused(tsa, refusal, trail):
    for query, reason in [
        (tsa.query(trail, "-cert"), "does not repeat the nonce"),
        (tsa.query(trail, "-cert", "-no_nonce"), "does not repeat the nonce"),
        (tsa.query(tsa.root, "-cert"), "for another hash"),
    ]:
        tsa.answer = lambda _, query=query: reply(tsa.respond(query))
        assert reason in refusal(tsa)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Answer(b"busy", 503), "HTTP status 503"),
        (Answer(b"", 307, {"Location": "/other"}), 'redirects to "/other"'),
        (Answer(b"<p>Log in", headers={"Content-Type": "text/html"}), 'with "text/html"'),
        (Answer(bytes(1000), is_cut=True), "end of file"),
        (reply(b""), "not an RFC 3161 response"),
        (reply(bytes(100_000)), "over the limit of 65536 bytes"),
        # It is given up on long before the length that it announces.
        (Answer(bytes(100_000), headers={"Content-Length": 1 << 40}), "over the limit"),
        (reply(der(0x30, der(0x30, b"\2\1\2" + der(0x30, der(12, b"\x1b[2J"))))), r": \u{1b}[2J"),
    ],
)
def test_a_bad_answer_is_named(tsa, refusal, answer, reason):
    tsa.answer = lambda _: answer
    assert reason in refusal(tsa)
    assert len(tsa.requests) == 1


def test_a_closed_port_is_named_and_the_password_is_not(refusal):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        message = refusal(SimpleNamespace(url=f"http://me:hunter2@{address}/?key=hunter2"))
    assert f"from http://{address}: Connection refused" in message and "hunter2" not in message


def test_https_needs_a_server_that_the_system_trusts(start_tsa, anchor, refusal, gate):
    authority = Authority(gate)
    tsa = start_tsa(tls=authority.issue("localhost"))
    assert "certificate" in refusal(tsa) and not tsa.requests
    anchor(tsa, env={"SSL_CERT_FILE": str(authority.certificate)})


def test_http_needs_no_root_certificates(tsa, anchor, gate):
    (gate.path / "none").mkdir()
    nothing = {"SSL_CERT_FILE": gate.write("none.pem", ""), "SSL_CERT_DIR": gate.path / "none"}
    anchor(tsa, env=nothing)


def test_bad_flags_are_errors_and_not_verdicts(tsa, refusal, gate, trail):
    assert "http:// or https://" in gate.run("anchor", trail, "--tsa", "tsa", code=2).stderr
    for file, reason in [("absent.pem", "cannot read"), (trail, "not a file of certificates")]:
        assert reason in refusal(tsa, "--tsa-cert", file)
        assert reason in gate.run("verify-intent", trail, "--tsa-cert", file, code=1).stderr
    assert not tsa.requests
