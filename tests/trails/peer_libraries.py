"""Run by the peers' Python: answers each line of [function, arguments...] with a line of JSON."""

import json
import sys
import traceback
from pathlib import Path


def stay_offline(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        raise RuntimeError("a peer tried to use the network")


sys.addaudithook(stay_offline)

# ruff: noqa: E402
from airsdk import AIRRecorder, agdr, key_custody, types, verification
from airsdk.transport import FileTransport
from schemapin import bundle, revocation
from schemapin.skill import SkillSigner
from schemapin.verification import KeyPinStore, verify_schema_offline


def air_kinds():
    return list(types.StepKind)


def air_verify(path, key):
    records = agdr.load_chain(path)
    result = verification.verify_intent(records).model_dump(mode="json")
    custody = key_custody.verify_key_custody(records, trusted_root_key=key)
    return result | {"chain": agdr.verify_chain(records).status, "custody": custody.status}


def air_validate(text):
    result = verification.IntentVerificationResult.model_validate_json(text, strict=True)
    return result.model_dump(mode="json")


def air_sign(path, steps, pem=None):
    """Signs each (kind, payload), and gives the first key. A transition is to a new key."""
    generate = agdr.Ed25519PrivateKey.generate
    signer = agdr.Signer(agdr.load_pem_private_key(pem.encode(), None) if pem else generate())
    first, file = signer.public_key_hex, FileTransport(Path(path))
    for kind, payload in steps:
        if kind == "key_transition":
            record, signer = key_custody.rotate_signer(signer, generate())
        else:
            record = signer.sign(types.StepKind(kind), payload)
        file.emit(record)
    return first


def air_record(path, intent, withholds):
    policy = types.CapturePolicy.phi_safe() if withholds else None
    recorder = AIRRecorder(path, intent_spec=types.IntentSpec(**intent), capture_policy=policy)
    recorder.llm_start(prompt="Tidy up")
    recorder.llm_end(response="I will.")
    recorder.tool_start(tool_name="read_file", tool_args={"path": "src/a.py"})
    recorder.tool_end(tool_output="pass")
    recorder.agent_finish(final_output="Done.")
    return recorder.public_key_hex


def schema_verify(signed, discovery, tool, pins="{}"):
    store = KeyPinStore.from_json(pins)
    parts = signed["schema"], signed["signature"], "a.test", tool, discovery, None, store
    return verify_schema_offline(*parts).to_dict() | {"pins": store.to_json()}


def skill_verify(folder, discovery):
    return SkillSigner.verify_skill_offline(folder, discovery).to_dict()


def schema_bundle(discovery, revoked):
    document = revocation.build_revocation_document("a.test")
    for fingerprint in revoked:
        revocation.add_revoked_key(document, fingerprint, revocation.RevocationReason.SUPERSEDED)
    entry = bundle.create_bundled_discovery("a.test", discovery)
    return bundle.SchemaPinTrustBundle("1.2", document.updated_at, [entry], [document]).to_dict()


for line in sys.stdin:
    name, *arguments = json.loads(line)
    try:
        answer = {"value": globals()[name](*arguments)}
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), flush=True)
