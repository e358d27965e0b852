"""Signed embeddings, agent credentials, trails and tool schemas.

`pinproof.vectorpin` makes and checks pins, `pinproof.stores` does so around a store's own client,
`pinproof.seals` and `pinproof.ray` audit and seal whole tables, and `pinproof.agentpin` issues and
verifies credentials. `pinproof.detectors` and `pinproof.drill` look for attacks, and try them.
`pinproof.trail` records what an agent did and verifies it, `pinproof.langchain` records a LangChain
run, and `pinproof.schemapin` signs and verifies tools. `pinproof.gate` puts a tool
function behind `agentgate serve`. `pinproof.tokens` gets credentials from a token service.
"""

from pinproof._errors import PinproofError

__all__ = ["PinproofError"]
