"""What every wrapper does alike under a seal. Each test module gives it a `site` fixture."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from wrapped import guard_for, refused

from pinproof.seals import Seal
from pinproof.stores._write import Write


class Site:
    """A store with a seal. `write(rows)`, `delete(ids)` and `read(row, k)` use its wrapper."""

    layout = ()

    def __init__(self, store, rows):
        self.store, self.rows, self.ids = store, rows, [row["id"] for row in rows]
        self.path, self.found = store.folder / "docs.seal", []
        Seal.create(self.path, guard_for(store).signer, store.name)
        self.guard = self.new_guard()

    def new_guard(self, **options):
        seal = Seal.open(self.path)
        return guard_for(self.store, **{"seal": seal, "on_finding": self.found.append} | options)

    def audit(self, code=0):
        """The code for each row that fails."""
        flags = *self.layout, "--seal", "docs.seal", "--allow-empty"
        findings = self.store.audit(*flags, code=code)["findings"]
        return {finding["id"]: finding["code"] for finding in findings if finding["id"]}

    def sealed(self):
        return Seal.open(self.path).document["count"]

    def reported(self):
        found, self.found[:] = [(one.id, one.code) for one in self.found], []
        return found

    @contextmanager
    def behind_its_back(self):
        """The wrapper then has the key and no seal, and so can do what a replay would."""
        guard, self.guard = self.guard, guard_for(self.store)
        yield
        self.guard = guard

    def files(self):
        files = [self.path, *self.store.folder.glob("docs.seal.log/*")]
        return {file: file.read_bytes() for file in files}


@contextmanager
def crash(step):
    """Fails a write right after it has announced, or right before it would commit."""
    original = Write.announce

    async def fail(*args, **options):
        if step == "announce":
            await original(*args, **options)
        raise OSError("crash")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="crash"):
        patch.setattr(Write, step, fail)
        yield


def edited(row):
    return row | {"url": "https://edited.test"}


class SealedBehaviour:
    def test_writes_advance_the_seal_and_bless_nothing_else(self, site):
        rows, ids = site.rows, site.ids
        site.write(rows[:4])
        site.write([edited(rows[0]), rows[4]])
        site.delete([ids[1], ids[7]])
        assert (site.audit(), site.sealed()) == ({}, 4)
        assert set(site.read(rows[0], 20)) == {ids[0], *ids[2:5]} and site.reported() == []

        with site.behind_its_back():
            site.delete([ids[2]])
            site.write([rows[0]])
        site.write(rows[5:7])
        site.delete([ids[3]])
        assert site.audit(1) == {ids[2]: "ROW_MISSING", ids[0]: "ROW_REPLACED"}
        assert set(site.read(rows[0], 20)) == set(ids[4:7])
        assert set(site.reported()) == {(ids[0], "ROW_REPLACED"), (None, "SEARCH_SHORT")}
        site.read(rows[0], 4)
        assert site.reported() == [(ids[0], "ROW_REPLACED")]

    def test_a_failed_write_is_settled_by_the_next(self, site):
        rows, ids = site.rows, site.ids
        with crash("announce"):
            site.write(rows[6:7])
        site.write(rows[:3])
        with crash("announce"):
            site.write([edited(rows[0]), rows[3]])
        assert site.audit() == {}
        with crash("commit"):
            site.write([edited(rows[1]), rows[4]])
        assert site.audit() == {}
        with crash("commit"):
            site.delete([ids[2]])
        site.write(rows[5:6])
        assert (site.audit(), site.sealed()) == ({}, 4)
        # Neither the state that the store never got, nor the one that it left, passes any more.
        with site.behind_its_back():
            site.write([rows[1], rows[3]])
        assert site.audit(1) == {ids[1]: "ROW_REPLACED", ids[3]: "ROW_ADDED"}

    def test_a_refused_write_leaves_no_intent(self, site):
        site.write(site.rows[:1])
        before = site.files()
        with pytest.raises(Exception, match="(?i)two of|unique"):
            site.write([site.rows[1], site.rows[1]])
        site.guard = site.new_guard(seal=Seal(site.path.read_bytes()))
        with refused(None):
            site.delete(site.ids[:1])
        assert site.files() == before and site.audit() == {}


def in_threads(work, items):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, items))
