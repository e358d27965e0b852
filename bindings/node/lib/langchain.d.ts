import type { DocumentInterface } from "@langchain/core/documents";
import { VectorStore } from "@langchain/core/vectorstores";

import type { Finding, ReadOptions } from "./lancedb.js";
import type { Signer } from "./vectorpin.js";

export interface StoreOptions extends ReadOptions {
  /** Writing needs it, and `model`. */
  signer?: Signer;
  /** The key with which each write advances `seal`. By default `signer`. */
  sealer?: Signer;
  /** Keys of the metadata that may change after signing. */
  exclude?: string[];
  /** Called for each row that fails. By default it emits a warning. */
  onFinding?: (finding: Finding) => void;
}

/** Wraps the `LanceDB` of `@langchain/community`. A filter is a condition in LanceDB's SQL. */
export class PinnedVectorStore extends VectorStore {
  FilterType: string;
  constructor(store: Pick<VectorStore, "embeddings" | "_vectorstoreType">, options: StoreOptions);
  _vectorstoreType(): string;
  /** A document replaces the row that has its id. One with no id gets a random one. */
  addDocuments(documents: DocumentInterface[], options?: { ids?: string[] }): Promise<string[]>;
  addVectors(
    vectors: number[][],
    documents: DocumentInterface[],
    options?: { ids?: string[] },
  ): Promise<string[]>;
  /** Deletes the rows with these ids. */
  delete(params: { ids: string[] }): Promise<void>;
  /** Each score is LanceDB's distance. */
  similaritySearchVectorWithScore(
    vector: number[],
    k: number,
    filter?: string,
  ): Promise<[DocumentInterface, number][]>;
}
