"""Runs the examples in a package's README, after the commands that it gives to set them up."""

import os
import re
import subprocess

from support import PROGRAMS, ROOT


def blocks(package, language):
    text = (ROOT / "bindings" / package / "README.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def run_examples(package, interpreter, folder, environment=None):
    """Each example ends with a comment for each line that it prints."""
    environment = (
        os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"} | (environment or {})
    )
    [setup] = [block for block in blocks(package, "sh") if block.startswith("agentpin")]
    subprocess.run(
        ["bash", "-ec", setup], cwd=folder, env=environment, check=True, capture_output=True
    )
    examples = blocks(package, {"python": "python", "node": "js"}[package])
    assert len(examples) == 5
    for example in examples:
        suffix = "py" if package == "python" else "cjs" if "require(" in example else "mjs"
        (script := folder / f"example.{suffix}").write_text(example, "utf-8")
        done = subprocess.run(
            [interpreter, script], cwd=folder, env=environment, capture_output=True, text=True
        )
        expected = re.findall(r"(?:#|//) prints: (.*)", example)
        assert expected and done.stdout.splitlines() == expected, done.stderr
