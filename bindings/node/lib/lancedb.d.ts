import type { Seal } from "./seals.js";
import type { Verifier } from "./vectorpin.js";

/** A hit that failed, by its position among the hits. `SEARCH_SHORT` is about the search, and has no id. */
export interface Finding {
  row: number;
  id: string | null;
  code: string;
  detail: string;
  /** Set if `allowUnpinned` let the row through. */
  served?: true;
}

export interface ReadOptions {
  verifier: Verifier;
  /** A hit that this seal does not have fails. With one from `Seal.open`, the table moves to its newest version. */
  seal?: Seal;
  /** What to do with a hit that fails. By default it is dropped. */
  onBad?: "drop" | "throw";
  /** How many more rows to look at, to make up for those that were dropped. By default 100. */
  refill?: number;
  /** Serves rows that have no pin, and lists them among the findings. */
  allowUnpinned?: boolean;
  model?: string;
  /** By default the table's name. */
  collectionId?: string;
  tenantId?: string;
  /** The column that names each row's tenant. */
  tenantColumn?: string;
  /** Columns that pins must not have left out. */
  cover?: string[];
  allowUnbound?: boolean;
  /** Accepts older pins that do not cover all their row's columns. */
  allowUncovered?: boolean;
  withoutSource?: boolean;
  idColumn?: string;
  vectorColumn?: string;
  textColumn?: string;
  pinColumn?: string;
}

/**
 * Runs a query on a table of `@lancedb/lancedb`, and returns the hits that verify. If it selects columns,
 * it is changed to fetch them all, and the rows have those that it selected. After a refill, its limit is the
 * number of hits that it first gave.
 */
export function verified<Row = Record<string, unknown>>(
  table: { readonly name: string; schema(): Promise<unknown> },
  query: { toArrow(): Promise<unknown>; outputSchema(): Promise<unknown> },
  options: ReadOptions & {
    /**
     * Says that this is a vector search for so many rows, which nothing else narrows. With a seal, fewer hits
     * than it could have are `SEARCH_SHORT`. A search that uses no vector index need not say so.
     */
    limit?: number;
  },
): Promise<{ rows: Row[]; findings: Finding[] }>;

/** The options for the settings in a file of `vectorpin --config`, which must name the keys to trust. */
export function readConfig(path: string): ReadOptions;
