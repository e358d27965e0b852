import type { SavedPins, VerifierOptions } from "./agentpin.js";

export type Vector = Float32Array | Float64Array;
export type RecordId = string | number | bigint;
/** A pin as a store holds it: JSON text, or the object that it spells. */
export type StoredPin = string | Uint8Array | object | null | undefined;

export interface PinOptions {
  model: string;
  collectionId?: string;
  tenantId?: string;
  /** The type that the vector is rounded to and hashed as. By default `f32`. */
  dtype?: "f32" | "f64";
  modelHash?: string;
  timestamp?: Date;
  extra?: Record<string, string>;
}

/** Makes pins with one Ed25519 key. */
export class Signer {
  /** `privateKey` is the contents of a key file: 32 raw bytes, or PKCS#8 PEM. */
  constructor(privateKey: Uint8Array | string, keyId: string);
  static generate(keyId: string): Signer;
  readonly keyId: string;
  publicKeyBytes(): Uint8Array;
  /** The seed. Whoever sees it can sign. */
  privateKeyBytes(): Uint8Array;
  /** The JSON to store. `vector` must be what the store will return. */
  pin(row: PinOptions & { source: string; vector: Vector; recordId?: RecordId }): string;
  /** A pin for each row, made on every core. `vectors` may be one flat matrix. */
  pinBatch(
    rows: PinOptions & { sources: string[]; vectors: Vector | Vector[]; recordIds?: RecordId[] },
  ): Promise<string[]>;
}

/** A key, for the pins with `validFrom <= ts < validUntil`. */
export interface KeyEntry {
  publicKey: Uint8Array | string;
  validFrom?: Date;
  validUntil?: Date;
}

export interface Expectations {
  model?: string;
  collectionId?: string;
  tenantId?: string;
}

/** Test `ok`: the object itself is always truthy. */
export interface Verdict {
  readonly ok: boolean;
  /** `OK`, or one of the codes of the specification. */
  readonly code: string;
  readonly detail: string;
}

export interface DomainOptions extends Pick<
  VerifierOptions,
  | "bundle"
  | "bundleKey"
  | "directory"
  | "pinStore"
  | "pins"
  | "requireSignedRevocations"
  | "maxRevocationAge"
  | "caCertificates"
  | "connectTo"
  | "allowPrivateAddresses"
  | "timeout"
> {
  /** The contents of the key ring that came with `bundle`. */
  vectorKeys?: Uint8Array | string;
  /** The age in seconds at which the keys are fetched again. By default 60. */
  refresh?: number;
  acceptV1?: boolean;
  now?: Date;
}

/** Checks pins against keys. Keep one and share it: it gets faster for busy keys. */
export class Verifier {
  /** A key is the contents of a key file: 32 raw bytes, or PEM. */
  constructor(
    keys: Record<string, Uint8Array | string | KeyEntry>,
    options?: { acceptV1?: boolean },
  );
  /** The keys of a key ring's file. */
  static fromJwks(ring: Uint8Array | string, options?: { acceptV1?: boolean }): Verifier;
  /**
   * The keys that `domain` publishes, with their revocations. If they cannot be refreshed, a check throws.
   * With keys from the network, `verify` throws too, since it would block: use `verifyBatch`.
   */
  static fromDomain(domain: string, options?: DomainOptions): Promise<Verifier>;
  /** The trusted keys with their limits and revocations, as a key ring's file. */
  jwks(): Promise<string>;
  /** What a verifier from `fromDomain` remembers of its domain, to be given back as `pins`. */
  savePins(): Promise<SavedPins>;
  /** What is left out is not checked. What is given as `null` or `undefined` fails. */
  verify(
    pin: StoredPin,
    expected: Expectations & {
      source?: string | null;
      vector?: Vector | null;
      recordId?: RecordId | null;
    },
  ): Verdict;
  /** A verdict for each row, from every core. A null in a column fails its row. */
  verifyBatch(
    pins: StoredPin[],
    expected: Expectations & {
      sources?: (string | null)[];
      vectors?: Vector | (Vector | null)[];
      recordIds?: (RecordId | null)[];
    },
  ): Promise<Verdict[]>;
}

/** The bytes that a well-formed pin's signature is over. */
export function signedBytes(pin: StoredPin): Uint8Array;
