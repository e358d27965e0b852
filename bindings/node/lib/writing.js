// One write, which advances a seal: lock it, announce, change the store, commit.

"use strict";

const { setTimeout: sleep } = require("node:timers/promises");

const { PinproofError, invalid, call, callAsync, ipc } = require("./native.js");
const natives = require("./natives.js");

const LOCK_SECONDS = 60;

/** @param {any} settings */
async function lock({ seal, signer, sealer = signer, verifier, policy }) {
  if (!sealer) throw invalid("a write under a seal needs a signer or a sealer");
  const keys = [natives.signer(sealer), signer ? natives.signer(signer) : null, natives.verifier(verifier)];
  const deadline = performance.now() + LOCK_SECONDS * 1000;
  for (;;) {
    const writer = await callAsync(() => natives.seal(seal).tryWrite(...keys, policy));
    if (writer) return writer;
    if (performance.now() >= deadline) {
      const why = `another writer has held the seal's lock for ${LOCK_SECONDS} seconds`;
      throw new PinproofError("SEAL_BUSY", why, true);
    }
    await sleep(2 + 18 * Math.random());
  }
}

/** Announces each change before the store is asked to make it. With no seal, it only signs. */
class Write {
  /** Set it if the store may skip some changes. They are then read back before they count. */
  isConditional = false;
  #settings;
  #writer;

  /** @param {any} settings @param {any} writer */
  constructor(settings, writer) {
    this.#settings = settings;
    this.#writer = writer;
  }

  /**
   * Signs and announces the rows of an Arrow table. If they overwrite the collection, all other rows go.
   * @param {any} table @returns {Promise<string[]>}
   */
  sign(table, overwrites = false) {
    const { signer, policy } = this.#settings;
    return callAsync(async () => {
      const rows = await ipc(table);
      const pins = await natives.signer(signer).signRows(rows, policy);
      if (overwrites) await this.#writer?.intendClear();
      await this.#writer?.intend(rows, pins, policy);
      return pins.split("\n");
    });
  }

  /** @param {string[]} ids */
  delete(ids) {
    return callAsync(async () => this.#writer?.intendDelete(ids));
  }
}

/** @param {any} writer @param {any} settings */
async function settle(writer, { fetch, policy }) {
  const ids = call(() => writer.unfinished());
  const rows = ids.length > 0 ? await fetch(ids) : undefined;
  await callAsync(async () => writer.settle(rows?.numRows ? await ipc(rows) : null, policy));
}

/**
 * Runs `work` with the lock of any `settings.seal`. If it fails, the next writer settles what it announced,
 * with `settings.fetch(ids)`, which gives every stored row that has one of those ids.
 * @param {any} settings @param {(write: Write) => Promise<unknown>} work
 */
async function writing(settings, work) {
  const writer = settings.seal === undefined ? undefined : await lock(settings);
  try {
    if (writer && call(() => writer.unfinished()).length > 0) await settle(writer, settings);
    const write = new Write(settings, writer);
    await work(write);
    if (writer) await (write.isConditional ? settle(writer, settings) : callAsync(() => writer.commit()));
  } finally {
    writer?.close();
  }
}

module.exports = { writing };
