"""Finds the examples in the README and the guides, and says which of them run elsewhere."""

import re
import subprocess
from dataclasses import dataclass

from support import ROOT

GUIDES = sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))
PAGES = ["README.md", "CONTRIBUTING.md", *GUIDES]
RUN = {"sh", "python", "js"}
# Output and data; Rust, which its crate compiles; the proxies' files, which tests/middleware and
# tests/fleet run; and the gate's files, which scenes save.
NOT_RUN = {"text", "json", "rust", "rust,no_run", "nginx", "caddyfile", "yaml", "toml", "cedar"}

# What builds, installs or starts Ray is never run here. It must match a line of ELSEWHERE.
HEAVY = re.compile(r"^(cargo|pip|npm|maturin|sudo|systemctl) |^\.ci/run|\bray\b.* import ", re.M)
ELSEWHERE = {
    r"cargo xtask (test|lint)$|\.ci/run$": ".ci/run",
    r"cargo xtask demo( --lancedb)?$": "cargo xtask test, in tests/vectors/test_demo.py",
    r"cargo xtask wasm$": "cargo xtask test, which builds the same",
    r"cargo xtask build$": "cargo xtask bench-stores, which starts with it",
    r"cargo xtask build --features s3$": "cargo xtask test-s3, as a debug build",
    r"cargo xtask (advisories|bench|dist|test-|fuzz|mutants)": "the slow task itself",
    r"cargo xtask cargo ": "none: it hands its arguments to cargo",
    r"cargo build --release$": "cargo xtask dist, which builds the same programs",
    r"cargo test$": "cargo xtask test",
    r"cargo install$": "cargo xtask lint, where it finds no other way to cargo-deny",
    r"cargo install --locked --git |cargo package$": "cargo xtask test-install, as a debug build",
    r"cargo run -p pinproof-tower --example two_agents$": "cargo xtask test, in tests/middleware",
    r"pip install (\.|git\+URL)$|maturin build --release$|npm pack$": "cargo xtask test-install",
    r'pip install "pinproof\[\w+\]"$': "cargo xtask test-install, for the extra lancedb alone",
    r"from pinproof\.ray import ": "cargo xtask test, in tests/python/test_ray.py",
    r"systemctl enable --now agentpin-server$": "none: test_unit.py runs the unit's command",
}

FENCE = re.compile(r"^( *)(```+|~~~+)([^\n]*)\n(.*?)^\1\2$", re.M | re.S)
# Quoted text is matched only so that a `#` within it is passed over.
LAST_COMMENT = re.compile(r"""('[^']*'|"[^"]*")|\s+#.*$""")


@dataclass(frozen=True)
class Example:
    """One shell command, or a whole block of another language."""

    language: str
    text: str


def read(page):
    return (ROOT / page).read_text("utf-8")


def blocks(text):
    for indent, _, language, body in FENCE.findall(text):
        yield language.strip(), re.sub(rf"^{indent}", "", body, flags=re.M)


def commands(block):
    """Bash says where a command ends, so a loop or a here-document stays whole."""
    command = ""
    for line in block.splitlines(keepends=True):
        if command or (line.strip() and not line.lstrip().startswith("#")):
            command += line
        if command and not command.endswith("\\\n"):
            parsed = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True)
            if not parsed.stderr:
                yield LAST_COMMENT.sub(r"\1", command.strip())
                command = ""
    if command:
        raise SyntaxError(command)


def examples(text):
    for language, block in blocks(text):
        if language not in RUN | NOT_RUN:
            raise ValueError(f"nothing runs a block of {language!r}: see RUN and NOT_RUN")
        if language in RUN:
            for each in commands(block) if language == "sh" else [block]:
                yield Example(language, each)


def spans(text):
    """The code within sentences and tables."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCE.sub("", text))]


def task_for(text):
    """The task that covers a heavy example, or None for one that is to be run here."""
    if not HEAVY.search(text):
        return None
    for pattern, task in ELSEWHERE.items():
        if re.match(pattern, text):
            return task
    raise LookupError(f"say in ELSEWHERE which task covers this: {text}")
