"""One write, which advances the guard's seal: lock it, announce, change the store, commit."""

import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pinproof import _native
from pinproof._errors import PinproofError
from pinproof._seal import Seal, id_text
from pinproof.stores._calls import call, finish, pause, uninterrupted
from pinproof.stores._records import encode

if TYPE_CHECKING:
    from pinproof.stores._guard import Guard

# Gives every stored row that has one of these ids.
Fetch = Callable[[list[str]], Awaitable[Any]]

_LOCK_SECONDS = 60


class Write:
    """Announces each change before the store is asked to make it. With no seal, it only signs."""

    def __init__(
        self, guard: "Guard", collection: str | None, fetch: Fetch, names: dict[str, Any]
    ) -> None:
        self.guard, self.collection = guard, collection
        # Set it if the store may skip some changes. They are then read back before they count.
        self.is_conditional = False
        self._fetch, self._names = fetch, names
        self._writer: _native.SealWriter | None = None
        self._has_announced = False

    async def sign(self, rows: Any, *, overwrites: bool = False, **names: Any) -> list[str]:
        """Signs and announces `rows`. If they overwrite the collection, all other rows go."""
        pins: list[str] = await call(self.guard.sign, self.collection, rows, **self._names | names)
        if overwrites:
            await self.clear()
        await self.announce(rows, pins, **names)
        return pins

    async def announce(self, rows: Any, pins: list[str], **names: Any) -> None:
        if (writer := self._writer) and pins:
            await self._intend(lambda: writer.intend(encode(rows), pins, self._options(**names)))

    async def delete(self, ids: Iterable[object]) -> None:
        if self._writer and (texts := [*dict.fromkeys(map(id_text, ids))]):
            await self._intend(partial(self._writer.intend_delete, texts))

    async def clear(self) -> None:
        if self._writer:
            await self._intend(self._writer.intend_clear)

    async def deletable(self, rows: Any, ids: Sequence[Any]) -> list[Any]:
        """Of the `ids` of the `rows` that a filter matched, those that verify against the seal.

        The others are reported and stay: someone may have edited them so that they would match.
        """
        # The rows of an earlier model are a common thing to delete.
        check = replace(self.guard, model=None).check
        findings = await call(check, self.collection, rows, **self._names) if ids else []
        self.guard._report(self.collection, findings)
        failed = {ids[finding.row] for finding in findings}
        return [id for id in ids if id not in failed]

    async def begin(self) -> None:
        if self.guard.seal is not None:
            self._writer = await self._lock(self.guard.seal)
            if self._writer.unfinished():
                await self._settle(self._writer)

    async def commit(self) -> None:
        if (writer := self._writer) and self._has_announced:
            await (self._settle(writer) if self.is_conditional else call(writer.commit))

    def close(self) -> None:
        """What was announced and not committed is left for the next writer to settle."""
        if self._writer:
            self._writer.close()

    async def _lock(self, seal: Seal) -> "_native.SealWriter":
        signer, verifier = self.guard.signer, self.guard.verifier
        if (sealer := self.guard.sealer or signer) is None or verifier is None:
            raise PinproofError("INVALID_ARGUMENT", "a write under a seal needs a signer or sealer")
        keys = sealer._native, None if signer is None else signer._native, verifier._native
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            writer: _native.SealWriter | None = await call(
                seal._native.try_write, *keys, self._options()
            )
            if writer is not None:
                return writer
            if time.monotonic() >= deadline:
                why = f"another writer has held the seal's lock for {_LOCK_SECONDS} seconds"
                raise PinproofError("SEAL_BUSY", why, unavailable=True)
            await pause(random.uniform(0.002, 0.02))

    async def _intend(self, intend: Callable[[], None]) -> None:
        await call(intend)
        self._has_announced = True

    async def _settle(self, writer: "_native.SealWriter") -> None:
        ids = writer.unfinished()
        rows = await self._fetch(ids) if ids else None
        has_rows = rows is not None and len(rows)
        await call(lambda: writer.settle(encode(rows) if has_rows else None, self._options()))

    def _options(self, **names: Any) -> str:
        return self.guard._options(self.collection, self._names | names)


@asynccontextmanager
async def writing(
    guard: "Guard", collection: str | None, fetch: Fetch, **names: Any
) -> AsyncIterator[Write]:
    write = Write(guard, collection, fetch, names)
    # A change that reached the store after the lock was released would not be in the seal.
    with uninterrupted(guard.seal is not None):
        try:
            await write.begin()
            yield write
            await write.commit()
        finally:
            write.close()


class Changes:
    """What `Guard.writing` gives. Call it before you ask the store for each change."""

    def __init__(self, write: Write) -> None:
        self._write = write

    def sign(self, rows: Any, *, overwrites: bool = False) -> list[str]:
        """As `Guard.sign`. With `overwrites`, these rows take the place of all the others."""
        return finish(self._write.sign(rows, overwrites=overwrites))

    def delete(self, ids: Iterable[object]) -> None:
        if isinstance(ids, str):
            raise PinproofError("INVALID_ARGUMENT", "delete takes a list of ids")
        finish(self._write.delete(ids))

    def clear(self) -> None:
        finish(self._write.clear())


@contextmanager
def changing(write: Write) -> Iterator[Changes]:
    try:
        finish(write.begin())
        yield Changes(write)
        finish(write.commit())
    finally:
        write.close()
