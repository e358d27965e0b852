"""The scenes of the page on keys that need Vault."""

import os
from pathlib import Path

from guides.scenes import scene
from servers.vault import vault


@scene("docs/keys.md", "vault write transit/keys/rows")
def a_vault(desk):
    server = desk.enter_context(vault(desk.aside.path))
    programs = Path(os.environ["VAULT_PROGRAM"]).parent
    # The desk refuses a command with an address in it, so the address goes in a file.
    exports = [f"export {name}='{value}'\n" for name, value in server.environment.items()]
    desk.sh(f"source '{desk.aside.write('vault.sh', ''.join(exports))}'")
    desk.sh(f"export HOME='{desk.aside.path}' PATH=\"$PATH:{programs}\"")
    yield
