"""Ids and names with quotes, escapes or control characters stay text wherever they go."""

import http.client
import json
import socket
from urllib.parse import unquote

import pytest

from identities import Org, wait_for
from stores.samples import codes, small
from support import Bench, found, rows

# Clears the screen, sets the title, forges a line, and turns the rest around.
STEERING = "\x1b[2J\x1b]0;t\x07\r\nforged\x9b\x7f\u2028\u202e"
QUOTES = "'\"`\\"
PRINTABLE_IDS = [
    "a",
    "a'",
    "a''",
    "a'OR'1'='1",
    'a"OR""="',
    "a`",
    "a\\",
    "a\\'",
    "a\\u0027",
    "a%27",
    "%",
    "_",
    "$1",
    "{a,b}",
    '"],"ids":["a',
    "a&ids=b#c+d",
    "../a",
    "NULL",
]
IDS = [*PRINTABLE_IDS, "a'); DELETE FROM docs; --", "a ", "a\n", "a\t", "á", "a\u0301", STEERING]
EACH = ["Lance", "Postgres", "Chroma", "Qdrant", "Pinecone", "Parquet", "Npy", "Faiss"]


def on(stores):
    return pytest.mark.parametrize("store", stores, indirect=True)


def assert_inert(text):
    assert not set(text) & set("\x1b\x07\r\x9b\x7f\u2028\u202e"), ascii(text)
    assert "\nforged" not in text


def watched(store):
    """Makes every run of `store` check that nothing it prints can steer a terminal."""
    run = store.run

    def checked(*args, **options):
        done = run(*args, **options)
        assert_inert(done.stdout + done.stderr)
        return done

    store.run = checked
    return store


def records(ids, text):
    return [{"id": id, "text": text, "vector": [1, n, 0, 0]} for n, id in enumerate(ids)]


@on(EACH)
def test_an_id_names_its_own_row_and_no_other(store):
    kind = type(watched(store)).__name__
    ids = PRINTABLE_IDS if kind == "Pinecone" else IDS
    flags = ["--id-column", "payload.id"] * (kind == "Qdrant")
    store.ingest(records(ids, "old"), *flags)
    again = json.loads(store.ingest(records(ids[1::2], "new"), "--json", *flags).stdout)
    assert again["added"] == 0
    texts = {id: "new" if n % 2 else "old" for n, id in enumerate(ids)}
    assert sorted((row["id"], row["text"]) for row in store.rows()) == sorted(texts.items())

    store.key("new")
    assert store.sign_json("--rotate", "--public-key", "k.pub", *flags, key="new")[
        "rotated"
    ] == len(ids)
    assert store.audit(*flags, key="new")["verified_ok"] == len(ids)

    # The old key is now a stranger, so every id is printed.
    assert codes(store.audit("--findings", "all.jsonl", *flags, code=1)).keys() == set(ids)
    findings = (store.folder / "all.jsonl").read_bytes().decode()
    assert_inert(findings)
    assert sorted(json.loads(line)["id"] for line in findings.splitlines()) == sorted(ids)
    hits = json.loads(store.search([1, 0, 0, 0], "-k", 50, "--json", *flags, code=1).stdout)["hits"]
    assert {hit["id"]: hit["text"] for hit in hits} == texts


@on(["Pinecone", "Qdrant", "Postgres"])
def test_an_id_that_a_store_cannot_hold_is_refused_in_plain_text(store):
    error = watched(store).ingest(records([f"{STEERING}\0"], "t"), code=2).stderr
    assert "record 1" in error and "forged" in error


@on(["Lance", "Chroma", "Parquet", "Npy"])
def test_a_nul_does_not_end_an_id(store):
    ids = ["a", "a\0", "a\0b"]
    watched(store).ingest(records(ids, "old"))
    store.ingest(records(ids[1:2], "new"))
    assert {id: row["text"] for id, row in store.by_id().items()} == dict(
        zip(ids, ["old", "new", "old"], strict=True)
    )
    assert store.audit()["verified_ok"] == 3


@on(["Postgres", "Qdrant", "Pinecone", "Parquet", "Npy"])
def test_a_table_has_the_name_that_it_was_given(store):
    store.ingest(small(1))
    plain, before = store.name, store.rows()
    if hasattr(store, "path"):
        store.location = f"{QUOTES}{STEERING}{store.path.suffix}"
    store.name = f"{plain}{QUOTES}%s&a=/?#{STEERING}"
    watched(store).ingest(small(2))
    store.sign()
    assert store.name in store.audit()["table"] and "2 verified" in store.audit_text().stdout
    store.seal()
    assert store.audit("--seal", "docs.seal")["intact"]
    store.run("inspect", "docs.seal")
    assert "OK" in store.search([1, 0, 0, 0]).stdout
    store.name = plain
    assert store.rows() == before


@on(["Lance", "Chroma"])
@pytest.mark.parametrize(
    "name",
    ["{}'", '{}"', "{}?a=b", "{}#", "{}/", "x/../{}", "{}\n", "\t{}", "{}" + STEERING, ".", ".."],
    ids=ascii,
)
def test_a_name_that_the_store_forbids_reaches_no_other_table(store, name):
    store.ingest(small(1))
    plain, before = store.name, store.rows()
    watched(store).name = name.format(plain)
    assert store.audit_text(code=2).stdout == ""
    store.ingest(small(2), code=2)
    store.name = plain
    assert store.rows() == before


@on(EACH)
def test_columns_have_the_names_that_they_were_given(store):
    kind, odd = type(watched(store)).__name__, f"{QUOTES}\x1b\n\u202e"
    # The next test has those that LanceDB cannot use.
    odd = odd.replace("`", "") if kind == "Lance" else odd
    text, pin = f"t{odd}t", f"p{odd}p"
    flags = ["--source-column", text, "--pin-column", pin]
    id = {"Lance": odd.replace('"', "i"), "Postgres": f"i{odd}", "Parquet": f"i{odd}"}.get(
        kind, "id"
    )
    flags += ["--id-column", id] * (id != "id")
    rows = [
        {id: row["id"], text: row["text"], "vector": row["vector"], odd: "v"} for row in small(2)
    ]
    for _ in range(2):
        store.ingest(rows, *flags)
    assert [(row[text], row[odd]) for row in sorted(store.rows(), key=lambda row: row[text])] == [
        ("text 0", "v"),
        ("text 1", "v"),
    ]
    store.sign("--rotate", "--allow-unbound", *flags)
    assert "2 verified" in store.audit_text(*flags).stdout
    assert "text 1" in store.search([1, 0, 0, 0], *flags).stdout


@on(["Lance"])
@pytest.mark.parametrize(("id", "other"), [("id", "a`b"), ('a"b', "url")])
def test_a_column_that_lancedb_would_misread_is_refused_before_the_table_is_made(store, id, other):
    row = {id: "a", "text": "t", "vector": [1], other: "v"}
    assert "column name" in store.ingest([row], "--id-column", id, code=2).stderr
    assert not list(store.folder.glob("db/*"))


@on(["Postgres jsonb", "Qdrant"])
def test_the_steps_of_a_path_stay_text(store):
    step = "a'{b,c} [0]"
    if type(store).__name__ == "Postgres":
        store.sql(f"CREATE TABLE {store.name} (id text, text text, embedding vector, meta jsonb)")
    flags = ["--pin-column", f"meta.{step}.{QUOTES}"]
    store.ingest([row | {"meta": {"kept": 1}} for row in small(1)], *flags)
    store.key("new")
    store.sign("--rotate", "--public-key", "k.pub", *flags, key="new")
    [row] = store.rows()
    assert row["meta"].keys() == {"kept", step} and row["meta"][step].keys() == {QUOTES}
    assert store.audit(*flags, key="new")["verified_ok"] == 1


@on(["Qdrant"])
def test_a_filter_matches_its_value_as_text(store):
    rows = [row | {"url": url} for row, url in zip(small(len(IDS)), IDS, strict=True)]
    watched(store).ingest(rows)
    chosen = rows[1::2]
    rule = {"must": [{"key": "url", "match": {"any": [row["url"] for row in chosen]}}]}
    report = store.audit("--filter", json.dumps(rule), "--model", "another", code=1)
    assert codes(report).keys() == {row["id"] for row in chosen}
    assert "filter" in store.audit_text("--filter", json.dumps({STEERING: []}), code=2).stderr


@on(["Npy"])
def test_no_command_prints_a_stored_id_or_text_raw(store):
    def shows(done):
        assert "forged" in done.stdout + done.stderr

    rows = records([STEERING, f"b{STEERING}"], STEERING)
    shows(watched(store).ingest([rows[0], rows[0]], code=2))
    store.ingest(rows)
    shows(store.search([1, 0, 0, 0]))
    store.seal()
    assert (
        json.loads(store.run("prove", "--seal", "docs.seal", "--id", STEERING).stdout)["id"]
        == STEERING
    )
    shows(store.run("prove", "--seal", "docs.seal", "--id", f"c{STEERING}", code=1))

    store.delete(rows[1]["id"])
    seal = ["seal", *store.place(), "--private-key", "k.priv", "--output", "docs.seal"]
    shows(store.audit_text("--seal", "docs.seal", code=1))
    assert (rows[1]["id"], "ROW_MISSING") in found(store.audit("--seal", "docs.seal", code=1))
    shows(store.run(*seal, "--dry-run", "--findings", "changes.jsonl"))
    assert_inert((store.folder / "changes.jsonl").read_bytes().decode())

    store.edit(STEERING, text="poison")
    shows(store.sign(code=1))
    shows(store.search([1, 0, 0, 0], code=1))
    shows(store.run(*seal, code=1))

    # A pin of version 1 may hold any character.
    pin = json.loads(store.rows()[0]["vectorpin"]) | {"v": 1, "kid": STEERING, "model": STEERING}
    pin = store.write("pin.json", json.dumps(pin | {"extra": {STEERING: STEERING}}))
    shows(store.run("inspect", pin))
    shows(store.run("verify-pin", "--pin", pin, "--public-key", "k.pub", "--accept-v1", code=2))
    shows(store.run("inspect", STEERING, code=1))


@pytest.fixture
def odd_org(tmp_path):
    """A domain whose second agent has an odd name. Its credential is `token`."""
    org = watched(Org(tmp_path, "a.test"))
    org.agent = f"urn:agentpin:a.test:{QUOTES}{STEERING}"
    document = org.document()
    document["agents"].append(document["agents"][0] | {"agent_id": org.agent, "name": STEERING})
    document["public_keys"].append(org.jwk | {"kid": STEERING})
    org.discovery.write_text(json.dumps(document))
    flags = ["--agent-id", org.agent, "--audience", "api.test"]
    signer = ["--private-key", org.key, "--kid", STEERING]
    org.token = org.run("issue", *flags, *signer).stdout.strip()
    return org


def test_agentpin_prints_no_name_raw(odd_org):
    org, store = odd_org, ["--pin-store", "pins.json"]
    result = org.result(org.token, *org.files, *store, "--audience", "api.test", "--explain")
    assert result["agent_id"] == org.agent
    for command in ["agent", "list"], ["pins", "list", *store], ["inspect", org.discovery]:
        assert "forged" in org.run(*command).stdout
    org.run("revoke", "--agent", org.agent, "--private-key", org.key, "--kid", org.kid)
    assert org.verdict(org.token, *org.files, "--explain") == "AGENT_INACTIVE"
    assert "forged" in org.run("agent", "suspend", f"x{STEERING}", code=1).stderr


def test_an_argument_that_is_refused_is_not_printed_raw(org, open_store):
    store = watched(open_store("Npy"))
    for done in (
        watched(org).run("verify", "--credential", "-", "--allow-issuer", STEERING, code=2),
        store.audit_text("--layout", STEERING, code=2),
    ):
        assert "forged" in done.stderr


def log_of(server, requests):
    wait_for(lambda: len(server.log("request")) >= requests)
    assert_inert(server.log_file.read_bytes().decode())
    return server.log("request")


def test_a_path_is_one_value_in_the_servers_log(org, serve):
    server, paths = serve(org), ['/","status":200,"a":"\\', "/%0a%1b[2J", "/\x9b\u2028\u202e"]
    for path in paths:
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(f"GET {path} HTTP/1.1\r\nHost: a.test\r\n\r\n".encode())
            assert client.recv(4096).startswith(b"HTTP/1.1 404")
    assert [(entry["path"], entry["status"]) for entry in log_of(server, 3)] == [
        (path, 404) for path in [*paths[:2], r"/\u{9b}\u{2028}\u{202e}"]
    ]


def test_a_broken_document_is_one_value_in_the_servers_log(org, serve):
    server = serve(org)
    org.discovery.write_text(json.dumps(org.document() | {"entity": STEERING}))
    wait_for(lambda: any("forged" in entry["error"] for entry in server.log("cannot reload")))
    assert_inert(server.log_file.read_bytes().decode())


def test_an_agents_name_is_one_value_in_the_log_and_in_the_answer(odd_org, serve):
    def ask(token):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", "/verify", headers={"Authorization": f"AgentPin {token}"})
        response = connection.getresponse()
        assert_inert(response.read().decode())
        return response

    org = odd_org
    org.run("bundle", *org.files, "-o", "bundle.json")
    flags = ["--allow-issuer", "a.test", "--audience", "api.test", "--trust-bundle", "bundle.json"]
    server = serve(org, "--forward-auth", *flags)
    assert unquote(ask(org.token).headers["x-agentpin-agent"]) == org.agent
    assert ask(org.issue("--audience", STEERING, "--kid", org.kid)).status == 401
    admitted, refused = log_of(server, 2)
    assert "forged" in admitted["agent"] and "forged" in refused["refusal"]


@pytest.mark.parametrize("name", ["a b", "a%20b", "q?x=1#2", "é:c\\d", "file://{}/url%20db"])
def test_a_database_folder_is_written_where_it_is_read(tmp_path, name):
    bench = Bench(tmp_path)
    bench.place = lambda table="docs": [name.format(tmp_path), "--table", table]
    bench.ingest(rows(2))
    bench.ingest(rows(3))
    assert bench.audit()["verified_ok"] == 3
    assert [path.parent.name for path in tmp_path.glob("*/docs.lance")] == [
        "url db" if name.startswith("file:") else name
    ]
