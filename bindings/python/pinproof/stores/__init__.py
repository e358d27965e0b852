"""Signing on write and verifying on read, around a store's own client.

A `Guard` holds the keys and the policy. Each module here wraps one client with it, and needs the
extra of its name. Rows get the verdicts that the `vectorpin` program would give them.
"""

from pinproof.stores._guard import BadRow, Finding, Guard
from pinproof.stores._records import Record
from pinproof.stores._write import Changes

__all__ = ["BadRow", "Changes", "Finding", "Guard", "Record"]
