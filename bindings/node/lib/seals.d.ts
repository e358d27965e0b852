import type {
  Expectations,
  RecordId,
  Signer,
  StoredPin,
  Vector,
  Verdict,
  Verifier,
} from "./vectorpin.js";

/** A seal to hold rows against. It is verified each time that it is used. */
export class Seal {
  /**
   * `rows` is the contents of its row list. A read can go by `proofs` instead. With the file `state`, a
   * seal that is older than the newest one seen is refused.
   */
  constructor(
    document: Uint8Array | string,
    options?: { rows?: Uint8Array | string; proofs?: (Uint8Array | string)[]; state?: string },
  );
  /**
   * The seal in a file or at an `https://` URL, which is followed as writers advance it. With no `state`, the
   * user's state folder remembers the newest seal that was verified at this path.
   * With `state: false`, nothing does.
   */
  static open(path: string, options?: { state?: string | false }): Seal;
  /** Writes the first seal of a collection with no rows, and opens it. `path` must be new. */
  static create(
    path: string,
    signer: Signer,
    collection: string,
    options?: { withoutSource?: boolean; state?: string | false },
  ): Seal;
  /**
   * This seal, for rows that you are about to read from a store that is being written. A row that an honest
   * writer changes from now on passes it in either state.
   */
  checkpoint(): Promise<Seal>;
  /** What the newest seal says, unverified. */
  readonly document: SealDocument;
  /**
   * As `Verifier.verify`, and one of the seal's `proofs` must show that it has this pin, text and vector
   * under this id. The row's other fields are not checked. `source` is needed if the seal covers the text.
   * With no `state`, an old seal passes with its old proofs, so also look at `document.sequence`.
   */
  verify(
    pin: StoredPin,
    expected: Expectations & {
      verifier: Verifier;
      collectionId: string;
      recordId: RecordId | null;
      vector: Vector | null;
      source?: string | null;
      /** Also accepts a pin that names no record or collection. */
      allowUnbound?: boolean;
    },
  ): Promise<Verdict>;
  /** A proof that the seal has this row, which shows nothing of the others. */
  prove(recordId: RecordId): Promise<string>;
}

export interface SealDocument {
  collection: string;
  sequence: number;
  previous: string | null;
  count: number;
  root: string;
  [member: string]: unknown;
}

/** What `vectorpin audit --json` prints. Test `intact`. */
export interface Report {
  intact: boolean;
  total: number;
  root: string | null;
  codes: Record<string, number>;
  /** The first 1,000. One of the table as a whole has no id. */
  findings: { id: string | null; code: string; detail: string }[];
  not_checked: string[];
  [member: string]: unknown;
}

/** A table of `apache-arrow`, such as `await table.query().toArrow()` gives. */
export interface ArrowTable {
  readonly numRows: number;
  slice(begin?: number, end?: number): unknown;
}

/** All that a worker needs to judge rows. It is plain data, and holds no secret. */
export interface Job {
  readonly ring: string;
}

/** A table that is judged in parts. One that is lost, repeated or of another job is `PARTS_INVALID`. */
export interface Parts {
  /** How many rows the table has. */
  rows: number;
  version?: number;
  /** What `judge` gave for each part, in any order. */
  run(job: Job): AsyncIterable<Uint8Array> | Iterable<Uint8Array | Promise<Uint8Array>>;
}

/** The part for `rows`, which begin at the position `start` of the table. */
export function judge(job: Job, start: number, rows: ArrowTable): Promise<Uint8Array>;

/** As the flags of `vectorpin audit`. */
export interface Checks {
  collectionId: string;
  model?: string;
  tenantId?: string;
  cover?: string[];
  tenantColumn?: string;
  allowUnbound?: boolean;
  allowUncovered?: boolean;
  allowEmpty?: boolean;
  withoutSource?: boolean;
  idColumn?: string;
  vectorColumn?: string;
  textColumn?: string;
  pinColumn?: string;
}

/** Gives each row of a whole table a verdict, and holds the rows to any seal. */
export function audit(
  table: ArrowTable | Parts,
  options: Checks & { verifier: Verifier; seal?: Seal },
): Promise<Report>;

export interface SealReport {
  audit: Report;
  /** `null` in a dry run, or unless every row verified. */
  seal: SealDocument | null;
  /** Whether the table has changes that were not accepted, so that nothing was sealed. */
  stopped: boolean;
  changes: Record<"added" | "replaced" | "removed", { count: number; ids: string[] }> | null;
  changes_unknown: string | null;
}

/** As `vectorpin seal`. Without `verifier`, the signer's own key must have signed every row. */
export function seal(
  table: ArrowTable | Parts,
  options: Checks & {
    signer: Signer;
    verifier?: Verifier;
    output: string;
    previous?: string;
    state?: string;
    dryRun?: boolean;
    acceptChanges?: boolean;
    allowUnknownChanges?: boolean;
    timestamp?: Date;
  },
): Promise<SealReport>;

/** The report as evidence, for `verifyReport` or `vectorpin verify-report`. */
export function signReport(report: Report, signer: Signer, options?: { timestamp?: Date }): string;

/** The report that a trusted key signed, or a `PinproofError`. Its audit may have failed. */
export function verifyReport(signed: Uint8Array | string, verifier: Verifier): Promise<Report>;
