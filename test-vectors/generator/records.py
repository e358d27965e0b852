"""records.jsonl: rows whose other fields are honest, respelled, altered or not covered."""

import json
import math
from collections.abc import Iterator

from .columns import columns, floating, structure, temporal, typed
from .common import Json, changed
from .recording import PIN, case, older_case

MISMATCH = "FIELD_MISMATCH"
UNCOVERED = "UNCOVERED"
EXAMPLE = '{"acl": ["staff"], "hits": 7, "page": 2.0, "note": null}'
URL = "https://harbour.example/log-17"
PLAIN: Json = {"url": URL, "page": 2, "acl": ["staff"], "meta": {"lang": "en", "hits": 7}}
NODE: Json = {"id_": "log-17", "text": "", "embedding": None, "metadata": {"page": 2, "by": None}}
NESTED_PIN = "metadata.vectorpin"


def payload(**changes: object) -> str:
    return json.dumps(changed(PLAIN, **changes))


def contained(inside: Json, **outside: object) -> str:
    return json.dumps({"metadata": {**inside, "vectorpin": PIN}, **outside})


def node(**changes: object) -> str:
    return json.dumps({"_node_content": json.dumps(NODE | changes), "_node_type": "TextNode"})


def json_values() -> Iterator[Json]:
    def number(name: str, expect: str, why: str, signed: str, found: str) -> Json:
        return case(name, expect, why, f'{{"n": {signed}}}', f'{{"n": {found}}}')

    yield case("example", "OK", "The example of the specification.", EXAMPLE, excluded=["hits"])
    yield case(
        "json-types",
        "OK",
        "Each type of JSON, with members in the order of their UTF-8 and text not normalised.",
        json.dumps(
            {
                "flags": [True, False, None],
                "numbers": [-12, 100, 0.1, -2.5, 5e-324, 1.7976931348623157e308],
                "text": "cafe\u0301\0\U0001f9ed",
                "empty": [[], {}, ""],
                "order": {"\U0001f9ed": 1, "\uff5a": 2, "a": 3, "Z": 4},
            }
        ),
    )
    yield number(
        "numbers-respelled",
        "OK",
        "2 is 2.0, zero has no sign, and a fraction is the nearest f64.",
        "[2, 200, 0, 0, 0, 0.1]",
        "[2.0, 2E+2, -0.0, -0, 1e-999, 0.10000000000000001]",
    )
    big = f"[{2**53 + 1}, {2**64}, {-(2**127) - 1}, {10**400}]"
    yield number("big-integers", "OK", "An integer has any size, even beyond an f64.", big, big)
    yield number(
        "big-integer-edited",
        MISMATCH,
        "Two integers differ though they round to one f64.",
        str(2**64),
        str(2**64 + 1),
    )
    yield number(
        "1e23-exact",
        "OK",
        "A float with no fraction is its exact value.",
        "1e23",
        "99999999999999991611392",
    )
    yield number(
        "1e23-as-power", MISMATCH, "The f64 nearest to 1e23 is not 10^23.", "1e23", str(10**23)
    )
    yield number("number-as-text", MISMATCH, "The number 1 became a text.", "1", '"1"')
    yield number("number-as-boolean", MISMATCH, "The number 1 became true.", "1", "true")
    yield number(
        "neighbouring-float",
        MISMATCH,
        "A float became the next one up.",
        "0.1",
        repr(math.nextafter(0.1, 1)),
    )
    yield case(
        "repeated-name",
        "OK",
        "Of a repeated name the last member counts, however it is escaped.",
        '{"a": 2, "o": {"b": 4}}',
        r'{"a": 1, "o": {"b": 3, "b": 4}, "\u0061": 2}',
    )
    yield case(
        "null-as-absent",
        "OK",
        "Null members come and go, at the top and further down.",
        '{"a": null, "o": {"b": null, "c": 1}, "l": [{"d": null}]}',
        '{"z": null, "o": {"c": 1, "y": null}, "l": [{}]}',
    )
    yield number("null-in-list", MISMATCH, "A null in a list counts.", "[1]", "[1, null]")
    yield number("null-as-empty-object", MISMATCH, "An empty object is not null.", "null", "{}")

    shallow, deep = ("[" * levels + "]" * levels for levels in (63, 65))
    yield number("deep", "OK", "A payload of 64 levels is readable.", shallow, shallow)
    yield number(
        "too-deep",
        MISMATCH,
        "A value of 65 levels is unreadable, even if its bytes were signed.",
        deep,
        deep,
    )
    yield number(
        "half-surrogate",
        MISMATCH,
        "Half of a surrogate pair is unreadable, and is not U+FFFD.",
        r'"\ufffd"',
        r'"\ud800"',
    )
    yield case(
        "number-too-large",
        MISMATCH,
        "1e999 is unreadable, and is not the infinity that was signed.",
        columns(n=floating("float64", math.inf)),
        '{"n": 1e999}',
    )


def typed_values() -> Iterator[Json]:
    one, absent = typed("int", "1"), typed("int", None)
    yield case(
        "column-types",
        "OK",
        "A column of each type but the numbers and the times.",
        columns(
            flag=typed("bool", True),
            title=typed("text", "Caf\u00e9"),
            note=typed("text", None),
            thumb=typed("bytes", "00ff10"),
            pages=typed("list", [one, absent]),
            counts=typed("map", [[typed("text", "z"), one], [typed("text", "a"), absent]]),
            place=structure(z=one, gap=absent, a=typed("text", "")),
            settings=typed("json", '{"b": 2.0, "a": [null]}'),
        ),
    )
    decimals = ["12.500", "-0.050", "100.000", "0.000", "12345678901234567890123456789012.345"]
    floats = [2.0, -0.0, 0.1, 1e23, math.inf, -math.inf]
    yield case(
        "column-numbers",
        "OK",
        "Decimals lose needless zeros, an f32 is widened exactly, and every NaN is one.",
        columns(
            least=typed("int", str(-(2**63))),
            prices=typed("list", [typed("decimal", text) for text in decimals]),
            narrow=typed("list", [floating("float32", number) for number in floats]),
            wide=typed("list", [floating("float64", number) for number in floats]),
            nan32=typed("float32", "0100c0ff"),
            nan64=typed("float64", "010000000000f8ff"),
        ),
    )
    yield case(
        "column-times",
        "OK",
        "Times are nanoseconds, which may be negative or need more than 64 bits.",
        columns(
            day=temporal("date", 20_605, "day"),
            before=temporal("timestamp", -1, "us"),
            far=temporal("timestamp", 253_402_300_799_000, "ms"),
            opens=temporal("time", 32_400, "s"),
            delay=temporal("duration", -1500, "ns"),
            term=typed("interval", ["14", "-3", "0"]),
        ),
    )
    yield case(
        "column-retyped",
        "OK",
        "A date is its midnight, a whole decimal an integer, and a struct of nulls is null.",
        columns(day=temporal("date", 1, "day"), n=one),
        columns(
            day=temporal("timestamp", 86_400_000, "ms"),
            n=typed("decimal", "1.00"),
            place=structure(a=absent, inner=structure(b=absent)),
        ),
    )
    yield case(
        "column-narrowed",
        MISMATCH,
        "0.1 as an f32 is another value than 0.1 as an f64.",
        columns(n=floating("float64", 0.1)),
        columns(n=floating("float32", 0.1)),
    )


def edits() -> Iterator[Json]:
    yield case("edited", MISMATCH, "A field was edited.", payload(), payload(acl=["everyone"]))
    yield case("added", MISMATCH, "A field was added.", payload(), payload(boost=1))
    yield case(
        "removed",
        MISMATCH,
        "A field was removed, which allow_uncovered does not waive.",
        payload(),
        payload(acl=None),
        allow_uncovered=True,
    )
    yield case(
        "no-text",
        "OK",
        "A row that was signed with no text has all its fields covered.",
        payload(caption="A lamp."),
        text=None,
    )
    yield case(
        "no-text-edited",
        MISMATCH,
        "Waiving the text waives no field of a row that was signed with none.",
        payload(caption="A lamp."),
        payload(caption="A wreck."),
        text=None,
    )


def exclusions() -> Iterator[Json]:
    yield case(
        "excluded-changed",
        "OK",
        "Excluded fields may be edited, added and removed, beside one that the verifier names.",
        payload(),
        payload(page=None, seen=True, meta={"lang": "en", "hits": 8}),
        excluded=["seen", "page", "meta.hits"],
        cover=["url", "meta.lang"],
    )
    yield case(
        "excluded-sibling-edited",
        MISMATCH,
        "Excluding one member leaves the others covered.",
        payload(),
        payload(meta={"lang": "fr", "hits": 7}),
        excluded=["meta.hits"],
    )
    yield case(
        "excluded-empties-object",
        "OK",
        "An object on an excluded path goes if it has only nulls, even if the value is absent.",
        payload(usage={}),
        payload(stats={"day": {"hits": 1, "by": None}}),
        excluded=["stats.day.hits", "usage.hits"],
    )
    yield case(
        "excluded-not-in-list",
        MISMATCH,
        "A path does not lead into a list.",
        payload(meta=[{"hits": 7}]),
        payload(meta=[{"hits": 8}]),
        excluded=["meta.hits", "meta.0.hits"],
    )
    yield case(
        "excluded-all",
        "OK",
        "With * the record has no field, and the pin no hints.",
        payload(),
        '{"other": 1}',
        excluded=["*"],
    )
    for name, why, path, named in [
        ("in-part", "The verifier names a field with an excluded member.", "meta.hits", "meta"),
        ("in-whole", "The verifier names a member of an excluded field.", "meta", "meta.lang"),
        ("by-star", "The verifier names a field that * excludes.", "*", "url"),
    ]:
        yield case(
            f"named-excluded-{name}", MISMATCH, why, payload(), excluded=[path], cover=[named]
        )


def containers() -> Iterator[Json]:
    def boxed(name: str, expect: str, why: str, signed: str, found: str, *excluded: str) -> Json:
        return case(
            name,
            expect,
            why,
            signed,
            found,
            pin_path=NESTED_PIN,
            container="metadata",
            excluded=excluded,
        )

    table = columns(
        url=typed("text", URL),
        page=floating("float32", 2),
        acl=typed("list", [typed("text", "staff")]),
        meta=structure(lang=typed("text", "en"), hits=typed("int", "7")),
    )
    why = "Columns, a payload and a container of the same values have one digest."
    yield case("same-as-columns", "OK", why, table)
    yield case("same-as-payload", "OK", why, payload())
    yield boxed("same-in-container", "OK", why, contained(PLAIN), contained(PLAIN))
    yield boxed(
        "container-and-outside",
        "OK",
        "Fields outside come last, and a path to one starts with a slash.",
        contained(PLAIN, group="a", page=5, url="old"),
        contained(PLAIN, group="a", page=5, url="new"),
        "/url",
    )
    yield boxed(
        "container-value-moved-out",
        MISMATCH,
        "The last field left the container, where the application reads it.",
        contained(PLAIN),
        contained(changed(PLAIN, url=None), url=URL),
    )
    yield boxed(
        "container-star-is-inside",
        MISMATCH,
        "The path * excludes nothing outside.",
        contained(PLAIN, group="a"),
        contained(PLAIN, group="b"),
        "*",
    )


def nodes() -> Iterator[Json]:
    def with_metadata(**members: object) -> str:
        return node(metadata=NODE["metadata"] | members)

    respelled = json.dumps({name: NODE[name] for name in sorted(NODE) if name != "text"}, indent=1)
    yield case(
        "node-respelled",
        "OK",
        "A node is hashed by value, and without its empty text.",
        node(),
        json.dumps({"_node_type": "TextNode", "_node_content": respelled}),
    )
    yield case(
        "node-holds-pin",
        "OK",
        "A node's copy of the row's pin is removed.",
        node(),
        with_metadata(vectorpin=PIN),
    )
    yield case(
        "node-holds-other-pin",
        MISMATCH,
        "Any other text under that name counts.",
        node(),
        with_metadata(vectorpin="The lamp is out."),
    )
    yield case(
        "node-text-added",
        MISMATCH,
        "A node's text counts unless it is empty.",
        node(),
        node(text="The lamp is out."),
    )
    yield case(
        "node-null-added",
        MISMATCH,
        "A null member of a node counts at any depth, since its name reaches the prompt.",
        node(),
        with_metadata(the_lamp_is_out=None),
    )
    yield case(
        "node-member-excluded",
        "OK",
        "A path leads into a node.",
        node(),
        with_metadata(hits=8),
        excluded=["_node_content.metadata.hits"],
    )


def names_and_hints() -> Iterator[Json]:
    def numbered(count: int, width: int) -> str:
        return json.dumps({f"f{index:0{width - 1}}": index for index in range(count)})

    awkward = dict.fromkeys(["a,b:c", "/x", "100%", "~ -_", "e\u0301\n", "\U0001f9ed", "\uff5a"], 1)
    yield case(
        "names-escaped",
        "OK",
        "Paths and hints escape names, so a dot or a star in one is only a character.",
        json.dumps(awkward | {"a": {"b": 1}, "a.b": 1, "*": 1}),
        json.dumps(awkward | {"a": {"b": 1}, "a.b": 2, "*": 2}),
        excluded=["a%2Eb", "%2A"],
    )
    yield case("hints-full", "OK", "Hints of exactly 1,024 bytes are kept whole.", numbered(41, 19))
    yield case(
        "hints-cut", "OK", "Longer hints are cut to 1,022 bytes, and end in *.", numbered(36, 25)
    )


def older_pins() -> Iterator[Json]:
    texts = json.dumps({"url": URL, "meta": {"lang": "en"}})
    yield older_case(
        "older-no-fields",
        "OK",
        "A pin with no digest suffices for a row that has only its pin and nulls.",
        contained({"by": None}, note=None),
        pin_path=NESTED_PIN,
    )
    yield older_case("older-uncovered", UNCOVERED, "The pin covers none of the fields.", texts)
    yield older_case(
        "older-allowed", "OK", "The verifier waives uncovered fields.", texts, allow_uncovered=True
    )
    yield older_case(
        "older-all-covered",
        "OK",
        "The pin covers every field one by one.",
        texts,
        covered={"url": URL, "meta.lang": "en"},
        cover=["url"],
    )
    yield older_case(
        "older-partly-covered",
        UNCOVERED,
        "The pin covers one field of two.",
        texts,
        covered={"url": URL},
    )
    yield older_case(
        "older-covered-edited",
        MISMATCH,
        "The waiver does not reach a field that the pin covers.",
        texts,
        covered={"url": "https://harbour.example/log-18"},
        allow_uncovered=True,
    )
    yield older_case(
        "older-named-not-covered",
        MISMATCH,
        "The waiver does not reach a field that the verifier names.",
        texts,
        cover=["url"],
        allow_uncovered=True,
    )


def vectors() -> Iterator[Json]:
    for group in (
        json_values,
        typed_values,
        edits,
        exclusions,
        containers,
        nodes,
        names_and_hints,
        older_pins,
    ):
        yield from group()
