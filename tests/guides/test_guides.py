"""Runs the examples of the README and the guides as they are written, page by page."""

import re
import subprocess
import textwrap
from contextlib import ExitStack
from functools import cache

import pytest

from guides import (  # noqa: F401 (for scenes)
    card_scenes,
    fleet_scenes,
    gate_scenes,
    key_scenes,
    pages,
    proxy_scenes,
    timestamp_scenes,
    trail_scenes,
)
from guides.desk import Desk, template
from guides.pages import PAGES, Example
from guides.scenes import SCENES
from support import PROGRAMS, ROOT

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
COMMAND = r"(vectorpin|agentpin|agentpin-server|agentgate) [a-z-]"


def to_run(page):
    return [
        example for example in pages.examples(pages.read(page)) if not pages.task_for(example.text)
    ]


def has_examples(page):
    """A page that cannot be read counts, so that its own test fails and no other."""
    try:
        return bool(to_run(page))
    except (LookupError, SyntaxError, ValueError):
        return True


@pytest.mark.parametrize("page", sorted({*filter(has_examples, PAGES), *SCENES}))
def test_a_pages_examples_work_in_order(page, tmp_path, request):
    scenes = dict(SCENES[page])
    with Desk(tmp_path, request) as desk:
        for example in to_run(page):
            with ExitStack() as stack:
                for start in [prefix for prefix in scenes if f"{example.text}$".startswith(prefix)]:
                    stack.enter_context(scenes.pop(start)(desk))
                desk.run(example)
    assert not scenes, "no example starts like these scenes"


@cache
def help_of(*command):
    done = subprocess.run([PROGRAMS / command[0], *command[1:], "--help"], capture_output=True)
    assert done.returncode == 0, command
    return done.stdout.decode()


def test_commands_within_sentences_name_real_subcommands_and_flags():
    spans = {span for page in PAGES for span in pages.spans(pages.read(page))}
    commands = [span for span in spans if re.match(COMMAND, span)]
    assert commands
    for span in commands:
        program, *words = span.split()
        command = [program]
        while words and words[0][0].islower() and "\nCommands:" in help_of(*command):
            command.append(words.pop(0))
        known = re.findall(r"--[\w-]+", help_of(*command))
        assert {word for word in words if word.startswith("--")} <= set(known), span


def test_each_build_command_has_its_task():
    texts = [example.text for page in PAGES for example in pages.examples(pages.read(page))]
    texts += [span for page in PAGES for span in pages.spans(pages.read(page))]
    heavy = [text for text in texts if pages.task_for(text)]
    assert [
        pattern for pattern in pages.ELSEWHERE if not any(re.match(pattern, text) for text in heavy)
    ] == []
    tasks = re.findall(r'"([\w-]+)" =>', (ROOT / "xtask/src/main.rs").read_text("utf-8"))
    for task in re.findall(r"cargo xtask ([\w-]+)", " ".join([*heavy, *pages.ELSEWHERE.values()])):
        assert task in tasks


def test_each_page_with_rust_is_compiled_by_a_crate():
    roots = (ROOT / "tests/doc-examples/lib.rs").read_text("utf-8")
    with_rust = [page for page in PAGES if "```rust" in pages.read(page)]
    assert with_rust and [page for page in with_rust if f'/{page}")]' not in roots] == []


def test_no_command_of_a_block_is_lost():
    block = "```sh\n# why\na \\\n  b ' #'  # it's\nfor x in y; do\n  c\ndone\n```\n"
    expected = [Example("sh", "a \\\n  b ' #'"), Example("sh", "for x in y; do\n  c\ndone")]
    assert list(pages.examples(textwrap.indent(block, "   "))) == expected
    for language in ("", "bash", "console"):
        with pytest.raises(ValueError, match="nothing runs"):
            list(pages.examples(f"```{language}\na\n```\n"))
    with pytest.raises(LookupError):
        pages.task_for("cargo publish")


@pytest.mark.parametrize(
    "command",
    ["vectorpin audit chroma://a.test", "x --bind ::", "x --port 80", "x http://127.0.0.1:5432"],
)
def test_an_address_that_is_not_mapped_is_refused(command):
    with pytest.raises(PermissionError):
        template(command)


@pytest.mark.parametrize(
    "command", ["false", "false | cat", "id=$(false)", "agentpin-server --port 8080 &"]
)
def test_a_command_that_fails_is_noticed(command, tmp_path, request):
    with Desk(tmp_path, request) as desk, pytest.raises(AssertionError):
        desk.sh(command)
