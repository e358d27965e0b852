"""The Rust libraries beside the reference crates, on one thread.

Each side is a program of its own, so that neither's dependencies change the other's features.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from process import output, program
from ratios import Ratio, interleaved_medians
from table import DIMENSIONS, WIDTHS, columns

PINS = 50_000
TOKENS = 2000
ISSUERS = 10_000
ROUNDS = 7
LEAST = {"sign": 3, "verify": 6}
CRATE = "The crate"


def side(name: str, work: str, folder: Path) -> Callable[[], float]:
    return lambda: 1e6 * float(output([program(name), work], folder))


def pins(folder: Path) -> Iterator[Ratio]:
    """Each side verifies the pins that the other signed."""
    output([program("vectorpin"), "keygen", "--key-id", "k", "--output", "."], folder)
    for width in WIDTHS:
        ids, texts, vectors = columns(PINS, width)
        (folder / "ids.txt").write_text("\n".join(ids))
        (folder / "texts.txt").write_text("\n".join(texts))
        vectors.astype("<f4").tofile(folder / "vectors.f32")
        for work, name in (("sign", "Sign and serialise"), ("verify", "Parse and verify")):
            sides = (side(binary, work, folder) for binary in ("bench-calls", "bench-peer"))
            ours, theirs = interleaved_medians(ROUNDS, sides)
            least = LEAST[work] if width == DIMENSIONS else None
            yield Ratio(f"{name} a pin, {width:,} wide", CRATE, "µs", ours, theirs, least)
        sides = (
            side(*one, folder)
            for one in (("bench-calls", "verify-singly"), ("bench-peer", "verify"))
        )
        ours, theirs = interleaved_medians(ROUNDS, sides)
        yield Ratio(f"With a call for each pin, {width:,} wide", CRATE, "µs", ours, theirs, least)


def declare_domain(folder: Path) -> None:
    agent = ["agent", "add", "scout", "--capabilities", "read:codebase,write:report"]
    for arguments in (["init", "--domain", "example.com"], agent):
        output([program("agentpin"), *arguments], folder)


def pin_many(folder: Path) -> None:
    """Copies what the pin store holds of its one domain for thousands of others."""
    names = [f"issuer-{number}.example" for number in range(ISSUERS - 1)] + ["example.com"]
    [pins] = json.loads((folder / "pins.json").read_bytes())
    state = json.loads((folder / "pins.json.state").read_bytes())
    state["domains"] = [{**state["domains"][0], "domain": name} for name in names]
    (folder / "many.json").write_text(json.dumps([{**pins, "domain": name} for name in names]))
    (folder / "many.json.state").write_text(json.dumps(state))


def credentials(folder: Path) -> Iterator[Ratio]:
    declare_domain(folder)
    published = folder / "public/.well-known"
    bundle = ["bundle", "--discovery", str(published / "agent-identity.json")]
    bundle += ["--revocation", str(published / "agent-identity-revocations.json")]
    (folder / "bundle.json").write_text(output([program("agentpin"), *bundle], folder))
    issue = ["issue", "--agent-id", "scout", "--audience", "api.example.net", "--compat", "sdk-0.3"]
    tokens = (output([program("agentpin"), *issue], folder) for _ in range(TOKENS))
    (folder / "tokens.txt").write_text("".join(tokens))
    side("bench-calls", "credential-on-file", folder)()
    pin_many(folder)
    works = ["", "-on-file", "-among-many", "-again", "-again-on-file"]
    sides = [side("bench-calls", f"credential{work}", folder) for work in works]
    new, one, many, again, again_on_file, theirs = interleaved_medians(
        ROUNDS, [*sides, side("bench-peer", "credential", folder)]
    )
    yield Ratio("Verify a new credential", CRATE, "µs", new, theirs, 4)
    for issuers, cost in (("1 issuer", one), (f"{ISSUERS:,} issuers", many)):
        yield Ratio(f"With a pin file of {issuers}", "Pins in memory", "µs", cost, new, most=1.1)
    [write] = interleaved_medians(3, [side("bench-calls", "last-use-among-many", folder)])
    yield Ratio(
        "Rewriting that file, once a minute", "The minute", "ms", write / 1e3, 60e3, most=0.1
    )
    yield Ratio("Verify a credential again", CRATE, "µs", again, theirs, 40)
    yield Ratio("Again, with a pin file", CRATE, "µs", again_on_file, theirs)
