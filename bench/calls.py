"""The Rust libraries beside the reference crates, on one thread.

Each side is a program of its own, so that neither's dependencies change the other's features.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from process import output, program
from ratios import Ratio, interleaved_medians
from table import DIMENSIONS, WIDTHS, columns

PINS = 50_000
TOKENS = 2000
ROUNDS = 7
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
            least = 3 if width == DIMENSIONS else None
            yield Ratio(f"{name} a pin, {width:,} wide", CRATE, "µs", ours, theirs, least)


def declare_domain(folder: Path) -> None:
    agent = ["agent", "add", "scout", "--capabilities", "read:codebase,write:report"]
    for arguments in (["init", "--domain", "example.com"], agent):
        output([program("agentpin"), *arguments], folder)


def credentials(folder: Path) -> Iterator[Ratio]:
    declare_domain(folder)
    published = folder / "public/.well-known"
    bundle = ["bundle", "--discovery", str(published / "agent-identity.json")]
    bundle += ["--revocation", str(published / "agent-identity-revocations.json")]
    (folder / "bundle.json").write_text(output([program("agentpin"), *bundle], folder))
    issue = ["issue", "--agent-id", "scout", "--audience", "api.example.net", "--compat", "sdk-0.3"]
    tokens = (output([program("agentpin"), *issue], folder) for _ in range(TOKENS))
    (folder / "tokens.txt").write_text("".join(tokens))
    works = [
        ("credential", "Verify a new credential", 4),
        ("credential-again", "Verify it again", 40),
        ("credential-again-on-file", "The same, with the pins in a file", None),
    ]
    sides = [side("bench-calls", work, folder) for work, _, _ in works]
    *ours, theirs = interleaved_medians(ROUNDS, [*sides, side("bench-peer", "credential", folder)])
    for (_, name, least), cost in zip(works, ours, strict=True):
        yield Ratio(name, CRATE, "µs", cost, theirs, least)
