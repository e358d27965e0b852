// LangChain.js's store for LanceDB, with every write signed and every read verified.

"use strict";

const { randomUUID } = require("node:crypto");

const { connect, makeArrowTable } = require("@lancedb/lancedb");
const { Document } = require("@langchain/core/documents");
const { VectorStore } = require("@langchain/core/vectorstores");
const { Field, Schema, Utf8 } = require("apache-arrow");

const { verified } = require("./lancedb.js");
const { invalid, call, callAsync, ipc, options, plainObject } = require("./native.js");
const natives = require("./natives.js");

const PIN = "vectorpin";

/** @param {any} finding */
function warn({ served, id, code, detail }) {
  const action = served ? "served" : "dropped";
  process.emitWarning(`${action} the row ${JSON.stringify(id)}: ${detail}`, { code });
}

/** Arrow's lists and structs as arrays and objects. @param {any} value @returns {any} */
function plain(value) {
  if (value instanceof Date || typeof value?.toJSON !== "function") return value;
  const parts = value.toJSON();
  if (Array.isArray(parts)) return parts.map(plain);
  const members = Object.entries(parts).filter(([, member]) => member != null);
  return Object.fromEntries(members.map(([name, member]) => [name, plain(member)]));
}

class PinnedVectorStore extends VectorStore {
  #store;
  #signer;
  #signing;
  #reading;
  #onFinding;

  /** @param {any} store @param {any} settings */
  constructor(store, settings) {
    if (store?._vectorstoreType?.() !== "lancedb") throw invalid("store is a LanceDB of LangChain");
    super(store.embeddings, {});
    const { signer, exclude = [], onFinding = warn, ...reading } = plainObject(settings);
    this.#store = store;
    this.#signer = signer && natives.signer(signer);
    this.#onFinding = onFinding;
    this.#reading = { idColumn: "id", textColumn: store.textKey, ...reading };
    const shared = ["model", "collectionId", "tenantId", "tenantColumn", "idColumn", "textColumn"];
    const entries = Object.entries(this.#reading).filter(([name]) => shared.includes(name));
    this.#signing = { ...Object.fromEntries(entries), exclude };
  }

  _vectorstoreType() {
    return "pinproof";
  }

  /** @param {any[]} documents @param {{ids?: string[]}} [given] */
  async addDocuments(documents, given) {
    const texts = documents.map((document) => document.pageContent);
    return this.addVectors(await this.embeddings.embedDocuments(texts), documents, given);
  }

  /** @param {number[][]} vectors @param {any[]} documents @param {{ids?: string[]}} [given] */
  async addVectors(vectors, documents, { ids } = {}) {
    if (!this.#signer) throw invalid("writing needs a signer");
    if (vectors.length !== documents.length || (ids && ids.length !== documents.length)) {
      throw invalid("give one vector and one id for each document");
    }
    if (documents.length === 0) return [];
    const { idColumn, textColumn } = this.#reading;
    const rows = documents.map(({ id, pageContent, metadata }, at) => {
      const reserved = ["vector", PIN, textColumn].find((name) => name in metadata);
      if (reserved) throw invalid(`the metadata cannot have the key "${reserved}"`);
      const own = { [idColumn]: ids?.[at] ?? id ?? metadata[idColumn] ?? randomUUID() };
      return { ...metadata, ...own, [textColumn]: pageContent, vector: vectors[at] };
    });
    const written = rows.map((row) => String(row[idColumn]));
    if (new Set(written).size < rows.length) throw invalid("two documents have the same id");
    await this.#write(rows);
    return written;
  }

  /** @param {any[]} rows */
  async #write(rows) {
    const { table, uri, tableName, mode } = this.#store;
    const stored = table ? await table.schema() : makeArrowTable(rows).schema;
    const hasPins = stored.fields.some((/** @type {any} */ field) => field.name === PIN);
    /** @type {any} */
    const schema = hasPins ? stored : new Schema([...stored.fields, new Field(PIN, new Utf8(), true)]);
    const policy = call(() => options({ collectionId: table?.name ?? tableName, ...this.#signing }));
    /** @param {string[]} pins */
    const withPins = (pins) =>
      makeArrowTable(
        rows.map((row, at) => ({ ...row, [PIN]: pins[at] ?? null })),
        { schema },
      );
    const pins = await callAsync(async () => this.#signer.signRows(await ipc(withPins([])), policy));
    const signed = withPins(pins.split("\n"));
    if (!table) {
      this.#store.table = await (await connect(uri)).createTable(tableName, signed, { mode });
      return;
    }
    if (!hasPins) await table.addColumns([{ name: PIN, valueSql: "CAST(NULL AS string)" }]);
    const merge = table.mergeInsert(this.#reading.idColumn);
    await merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().execute(signed);
  }

  /**
   * @param {number[]} vector @param {number} k @param {any} [filter]
   * @returns {Promise<[any, number][]>}
   */
  async similaritySearchVectorWithScore(vector, k, filter) {
    const { table } = this.#store;
    if (!table) return [];
    const query = table.query().nearestTo(vector).limit(k);
    const { rows, findings } = await verified(table, filter ? query.where(filter) : query, this.#reading);
    for (const finding of findings) this.#onFinding(finding);
    const { idColumn, textColumn } = this.#reading;
    const others = ["vector", "_distance", PIN, idColumn, textColumn];
    return rows.map((/** @type {any} */ row) => {
      const fields = Object.entries(row).filter(([name, value]) => value != null && !others.includes(name));
      const metadata = Object.fromEntries(fields.map(([name, value]) => [name, plain(value)]));
      const id = row[idColumn]?.toString();
      return [new Document({ id, pageContent: row[textColumn], metadata }), row._distance];
    });
  }
}

module.exports = { PinnedVectorStore };
