// LangChain.js's store for LanceDB, with every write signed and every read verified.

"use strict";

const { randomUUID } = require("node:crypto");

const { connect, makeArrowTable } = require("@lancedb/lancedb");
const { Document } = require("@langchain/core/documents");
const { VectorStore } = require("@langchain/core/vectorstores");
const { DataType, Field, Schema, Utf8 } = require("apache-arrow");

const { verified } = require("./lancedb.js");
const { invalid, call, options, plainObject, rejectUnknown } = require("./native.js");
const natives = require("./natives.js");
const { writing } = require("./writing.js");

const PIN = "vectorpin";

/** @param {any} finding */
function warn({ served, id, code, detail }) {
  const action = served ? "served" : "dropped";
  const message = code === "SEARCH_SHORT" ? detail : `${action} the row ${JSON.stringify(id)}: ${detail}`;
  process.emitWarning(message, { code });
}

/** The condition for the rows with `ids`. @param {any} table @param {string} column @param {string[]} ids */
async function among(table, column, ids) {
  const field = (await table.schema()).fields.find((/** @type {any} */ field) => field.name === column);
  const literals = DataType.isInt(field?.type)
    ? ids.filter((id) => /^(0|-?[1-9]\d*)$/.test(id))
    : ids.map((id) => `'${id.replaceAll("'", "''")}'`);
  return literals.length > 0 ? `\`${column.replaceAll("`", "``")}\` IN (${literals.join(", ")})` : "false";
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
  #sealer;
  #signing;
  #reading;
  #onFinding;

  /** @param {any} store @param {any} settings */
  constructor(store, settings) {
    if (store?._vectorstoreType?.() !== "lancedb") throw invalid("store is a LanceDB of LangChain");
    super(store.embeddings, {});
    const { signer, sealer, exclude = [], onFinding = warn, ...reading } = plainObject(settings);
    this.#store = store;
    for (const key of [signer, sealer]) if (key) natives.signer(key);
    this.#signer = signer;
    this.#sealer = sealer;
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
    await this.#writing((write) => this.#write(write, rows));
    return written;
  }

  /** @param {any} [params] */
  async delete(params = {}) {
    const { ids, ...unknown } = plainObject(params);
    rejectUnknown(unknown);
    if (!Array.isArray(ids) || ids.some((id) => typeof id !== "string" || !id.isWellFormed())) {
      throw invalid("ids is a list of strings");
    }
    if (ids.length === 0) return;
    await this.#writing(async (write) => {
      const table = await this.#existing();
      const condition = table && (await among(table, this.#reading.idColumn, ids));
      await write.delete(ids);
      await table?.delete(condition);
    });
  }

  /** @param {(write: any) => Promise<unknown>} work */
  #writing(work) {
    const { table, tableName } = this.#store;
    const { seal, verifier, idColumn } = this.#reading;
    const policy = call(() => options({ collectionId: table?.name ?? tableName, ...this.#signing }));
    /** @param {string[]} ids */
    const fetch = async (ids) => {
      const table = await this.#existing();
      await table?.checkoutLatest();
      return table?.query().where(await among(table, idColumn, ids)).toArrow();
    };
    const settings = { seal, signer: this.#signer, sealer: this.#sealer, verifier, policy, fetch };
    return writing(settings, async (write) => {
      if (seal) await this.#store.table?.checkoutLatest();
      return work(write);
    });
  }

  /** The store's table, or else the one of its name that another writer has made. */
  async #existing() {
    const { table, uri, tableName } = this.#store;
    if (table) return table;
    const connection = await connect(uri);
    return (await connection.tableNames()).includes(tableName) ? connection.openTable(tableName) : undefined;
  }

  /** @param {any} write @param {any[]} rows */
  async #write(write, rows) {
    const { table, uri, tableName, mode } = this.#store;
    const stored = table ? await table.schema() : makeArrowTable(rows).schema;
    const hasPins = stored.fields.some((/** @type {any} */ field) => field.name === PIN);
    /** @type {any} */
    const schema = hasPins ? stored : new Schema([...stored.fields, new Field(PIN, new Utf8(), true)]);
    /** @param {string[]} pins */
    const withPins = (pins) =>
      makeArrowTable(
        rows.map((row, at) => ({ ...row, [PIN]: pins[at] ?? null })),
        { schema },
      );
    const overwrites = !table && mode === "overwrite" && (await this.#existing()) !== undefined;
    const signed = withPins(await write.sign(withPins([]), overwrites));
    if (!table) {
      // Another mode may open a table that is there, and write nothing.
      write.isConditional = mode !== "overwrite";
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
    const reading = filter ? this.#reading : { ...this.#reading, limit: k };
    const { rows, findings } = await verified(table, filter ? query.where(filter) : query, reading);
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
