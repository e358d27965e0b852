"""The scripts that complete commands and flags."""

import subprocess

import pytest

from support import PROGRAMS

ASK = {
    "vectorpin": "completions",
    "agentpin": "completions",
    "agentpin-server": "--completions",
    "agentgate": "completions",
}


def script(program, shell):
    return subprocess.check_output([PROGRAMS / program, ASK[program], shell], text=True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("vectorpin sea", ["search", "seal"]),
        ("vectorpin sign --priv", ["--private-key"]),
        ("agentpin ro", ["rotate"]),
        ("agentpin agent a", ["add"]),
        ("agentpin-server --tls", ["--tls-cert", "--tls-key"]),
        ("agentgate ver", ["verify-intent"]),
        ("agentgate schema un", ["unpin"]),
    ],
)
def test_bash_completes(line, expected):
    words = line.split()
    press_tab = f"""
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}
        function=$(complete -p {words[0]} | grep -o -- '-F [^ ]*' | cut -c4-)
        $function {words[0]} {words[-1]} {words[-2]}
        echo "${{COMPREPLY[@]}}"
    """
    offered = subprocess.check_output(
        ["bash"], input=script(words[0], "bash") + press_tab, text=True
    )
    assert offered.split() == expected


@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell", "elvish"])
def test_other_shells_get_a_script_with_the_flags(shell):
    for program, flag in zip(
        ASK, ["seal-state", "pin-store", "tls-cert", "trust-first-key"], strict=True
    ):
        assert flag in script(program, shell)
