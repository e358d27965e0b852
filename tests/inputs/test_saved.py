"""Files as editors, Windows shells and spreadsheets save them give the result of clean ones."""

import codecs
import json
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from inputs.readers import DOCUMENT, FILES, LIST, PIN, READERS, SIGNER

INGEST = f"vectorpin ingest new.npy {SIGNER} --timestamp 2026-01-01T00:00:00Z --chunks"
# The bytes of a source are signed. The others have tests of their own.
OTHERS = ["source", "JSON Lines", "CSV", "side file", "pin"]
TEXTS = [name for name in READERS if name not in OTHERS]


def crlf(text):
    return text.replace("\n", "\r\n")


def powershell(text):
    """What `>` writes in Windows PowerShell."""
    return codecs.BOM_UTF16_LE + crlf(text.removesuffix("\n") + "\n").encode("utf-16-le")


def reformatted(text):
    """As a formatter leaves JSON: in another order, with tabs and escapes."""
    document = json.loads(text, object_pairs_hook=lambda members: dict(reversed(members)))
    return json.dumps(document, indent="\t").replace("/", "\\/")


FORMS = {
    "UTF-8 with a mark": lambda text: crlf(text).encode("utf-8-sig"),
    "UTF-16": powershell,
    "big-endian UTF-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "blank lines around, and no last line end": lambda text: "\n\n" + text.rstrip("\n"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_reads_the_same_however_it_was_saved(desk, name):
    reader = READERS[name]
    text, clean = desk.read(reader.file).decode(), desk.accepts(reader)
    is_json = text.startswith(("{", "[")) and name != "row list"
    for form, save in (FORMS | ({"reformatted": reformatted} if is_json else {})).items():
        desk.write(reader.file, save(text))
        assert desk.accepts(reader) == clean, form


@pytest.mark.parametrize(
    "name", [name for name in TEXTS if name.startswith(("Ed25519", "P-256", "encrypted"))]
)
def test_a_key_survives_being_pasted_with_an_indent(desk, name):
    reader = READERS[name]
    lines, clean = desk.read(reader.file).decode().splitlines(), desk.accepts(reader)
    desk.write(reader.file, "".join(f"    {line} \n" for line in lines))
    assert desk.accepts(reader) == clean


@pytest.mark.parametrize("name", ["key ring", "vector", "seal", "discovery document"])
def test_utf16_with_no_mark_is_refused_by_its_cause(desk, name):
    reader = READERS[name]
    desk.write(reader.file, desk.read(reader.file).decode().encode("utf-16-le"))
    assert "byte order mark" in desk.call(reader.command, code=reader.refusal)


@pytest.mark.parametrize("name", ["discovery document", "revocation list", "passphrase", "CSV"])
def test_a_legacy_code_page_is_not_guessed(desk, name):
    reader = READERS[name]
    desk.write(reader.file, desk.read(reader.file).decode().encode("cp1252", "replace"))
    assert "UTF-8" in desk.call(reader.command, code=reader.refusal)


TEXT = ' "Café", 1;2\t検査 \U0001f600\r\nnext\nlast '
QUOTED = '"' + TEXT.replace('"', '""') + '"'
SHEETS = {
    "Excel's CSV UTF-8": f'id,text,vector\r\n007,{QUOTED},"[0.5, -1.25]"\r\n,,\r\n'.encode(
        "utf-8-sig"
    ),
    "Excel's Unicode Text": f'ID\tText\tVector\r\n007\t{QUOTED}\t"[0.5, -1.25]"\r\n'.encode(
        "utf-16"
    ),
    "Export-Csv": codecs.BOM_UTF16_BE
    + (
        "#TYPE System.Management.Automation.PSCustomObject\r\n"
        f'"id","text","vector"\r\n"007",{QUOTED},"[0.5,-1.25]"\r\n'
    ).encode("utf-16-be"),
    "pandas with arrays": f'vector,text,id\n"[ 5.0e-01\n -1.25e+00]",{QUOTED},007\n'.encode(),
}


@pytest.mark.parametrize("sheet", SHEETS)
def test_a_sheet_gives_the_pins_of_json_lines(desk, sheet):
    desk.call(INGEST, desk.write("a.jsonl", {"id": "007", "text": TEXT, "vector": [0.5, -1.25]}))
    clean = desk.json("new.jsonl"), desk.read("new.npy")
    assert clean[0]["text"] == TEXT
    for name in "new.jsonl", "new.npy":
        (desk.path / name).unlink()
    desk.call(INGEST, desk.write("sheet.txt", SHEETS[sheet]))
    assert (desk.json("new.jsonl"), desk.read("new.npy")) == clean


def test_decimal_commas_are_not_taken_for_more_elements(desk):
    sheet = desk.write("sheet.csv", 'id;text;vector\r\na;t;"[0,5; -1,25]"\r\n')
    assert 'element 1 of the vector is "5; -1"' in desk.call(INGEST, sheet, code=2)
    assert not (desk.path / "new.npy").exists()


@pytest.mark.parametrize("form", ["UTF-8 with a mark", "UTF-16"])
def test_the_bytes_of_a_signed_text_count(desk, form):
    desk.write("text.txt", FORMS[form]("café"))
    code, cause = (1, "not UTF-8") if form == "UTF-16" else (2, "byte order mark")
    assert cause in desk.call(READERS["pin"].command, code=code)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
def test_a_vector_has_one_pin_in_every_layout_of_npy(desk, version):
    clean = desk.call(f"{PIN} k.priv")
    for dtype, shape in [(">f2", (2,)), (">f4", (1, 2)), ("<f4", (2,)), (">f8", (2,))]:
        with (desk.path / "vector.json").open("wb") as file:
            np.lib.format.write_array(file, np.array([0.5, -1.25], dtype).reshape(shape), version)
        assert desk.call(f"{PIN} k.priv --dtype f32") == clean, dtype


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f2", "<f8"])
def test_a_signed_matrix_verifies_when_it_is_saved_in_another_layout(desk, dtype, order):
    np.save(desk.path / "docs.npy", np.load(desk.path / "docs.npy").astype(dtype, order=order))
    printed = desk.call("vectorpin audit docs.npy --public-key k.pub --seal docs.seal --json")
    assert json.loads(printed)["verified_ok"] == 2


def test_documents_that_powershell_saved_can_be_edited_and_still_revoke(desk):
    for name in DOCUMENT, LIST, "token.jwt":
        desk.write(name, powershell(desk.read(name).decode()))
    desk.call("agentpin check")
    desk.call("agentpin agent add second --capabilities read:a")
    desk.call("agentpin revoke --credential token.jwt")
    assert desk.json(DOCUMENT)["agents"][0]["description"] == "Prüft 検査"
    assert desk.json(LIST)["revoked_credentials"][0]["jti"] == "perdu-à-jamais"
    assert "CREDENTIAL_REVOKED" in desk.call(
        f"agentpin verify --credential token.jwt {FILES}", code=1
    )


def test_the_server_sends_utf8_whatever_was_saved(desk, serve):
    clean = {name: desk.json(name) for name in (DOCUMENT, LIST)}
    desk.write(DOCUMENT, powershell(desk.read(DOCUMENT).decode()))
    desk.write(LIST, codecs.BOM_UTF8 + desk.read(LIST))
    port = serve(desk).port
    for name, document in clean.items():
        url = f"http://127.0.0.1:{port}{name.removeprefix('public')}"
        with build_opener(ProxyHandler({})).open(url) as response:
            assert json.loads(response.read().decode()) == document


@pytest.mark.parametrize(
    ("program", "files"),
    [
        ("vectorpin", ["pin.json", "ring.json", "docs.seal", "k.key", "k.pem", "locked.pem"]),
        (
            "agentpin",
            ["token.jwt", DOCUMENT, LIST, "op.private.pem", "op.public.pem", "op.jwk.json"],
        ),
    ],
    ids=["vectorpin", "agentpin"],
)
def test_inspect_knows_a_file_that_powershell_saved(desk, program, files):
    for name in files:
        clean = desk.call(f"{program} inspect", name)
        desk.write(name, powershell(desk.read(name).decode()))
        assert desk.call(f"{program} inspect", name) == clean, name
