"""Writes, deletions, kills and tampering in a seeded order, against a model of what should be."""

from itertools import count

from faults import disk
from faults.chance import chance
from faults.tables import SIGNER, passages
from stores.samples import EACH, on
from support import PROGRAM

SEAL = ["--seal", "docs.seal"]
STEPS = ["write"] * 4 + ["delete"] * 2 + ["kill"] * 5 + ["tamper"] * 5


class Model:
    def __init__(self, store):
        self.store, self.random, self.versions = store, chance(), count()
        self.pool = {row["id"]: row for row in passages(24)}
        # The text that the writer means each row to have, and each signed row there has been.
        self.meant, self.signed = {}, []
        # The rows that were tampered with, and those of a write that was never finished.
        self.tampered, self.unfinished = set(), set()

    def some(self, ids):
        return self.random.sample(sorted(ids), min(len(ids), self.random.randint(1, 3)))

    def job(self, kind, ids):
        """The command, and the text that it gives each row."""
        if kind == "delete":
            named = [f"--id={id}" for id in ids]
            flags = ["--private-key", "k.priv", *named]
            return ["delete", *self.store.place(), *flags, *SEAL], dict.fromkeys(ids)
        rows = [self.pool[id] | {"text": f"version {next(self.versions)}"} for id in ids]
        flags = ["--chunks", self.store.jsonl(rows), *SIGNER]
        return ["ingest", *self.store.place(), *flags, *SEAL], {r["id"]: r["text"] for r in rows}

    def finish(self, kind, ids):
        command, texts = self.job(kind, ids)
        self.store.run(*command)
        self.tampered -= {*ids}
        self.unfinished = set()
        self.note(texts)

    def note(self, texts):
        self.meant = {id: text for id, text in (self.meant | texts).items() if text}
        self.signed += [row for id, row in self.store.by_id().items() if id in texts]

    def write(self):
        self.finish("write", self.some(self.pool))

    def delete(self):
        self.finish("delete", self.some({*self.meant, *self.tampered}))

    def kill(self):
        kind = self.random.choice(["write", "delete"])
        ids = self.some((self.pool if kind == "write" else self.meant).keys() - self.tampered)
        (command, texts), renames = self.job(kind, ids), self.random.randrange(1, 5)

        def strike(step, process):
            nonlocal renames
            # Between its two files an index is broken, and an audit is right to say so.
            if step.kind == "publish" and step.path.parts[0].startswith("docs.seal"):
                renames -= 1
                if renames == 0:
                    process.kill()

        environment = self.store.environment
        process = disk.traced(self.store.folder, [PROGRAM, *command], strike, environment)
        assert process.returncode == -9, process.output
        now = {id: row["text"] for id, row in self.store.by_id().items()}
        assert all(now.get(id) in (texts[id], self.meant.get(id)) for id in ids)
        self.note({id: now.get(id) for id in ids})
        self.unfinished |= {*ids}

    def tamper(self):
        open_to = self.pool.keys() - self.tampered - self.unfinished
        stale = [
            r for r in self.signed if r["id"] in open_to and r["text"] != self.meant.get(r["id"])
        ]
        kind = self.random.choice(["delete", "edit", *["replay"] * 2 * bool(stale)])
        id = self.random.choice(sorted(open_to & self.meant.keys()))
        if kind == "replay":
            self.store.put([row := self.random.choice(stale)])
            id = row["id"]
        elif kind == "edit":
            self.store.edit(id, text="poison")
        else:
            self.store.delete(id)
        self.tampered.add(id)

    def check(self):
        report = self.store.audit(*SEAL, code=int(bool(self.tampered)))
        assert {finding["id"] for finding in report["findings"]} - {None} == self.tampered


@on(EACH)
def test_every_tampering_is_found_and_no_honest_state_fails(store):
    store.make(4)
    model = Model(store)
    model.finish("write", [*model.pool][:20])
    for step in model.random.sample(STEPS, len(STEPS)):
        print(step)
        getattr(model, step)()
        model.check()
    model.finish("write", sorted(model.tampered | model.unfinished) or [*model.pool][:1])
    model.check()
    assert {id: row["text"] for id, row in store.by_id().items()} == model.meant
