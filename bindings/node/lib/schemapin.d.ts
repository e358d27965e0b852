import type { VerifierOptions as AgentOptions } from "./agentpin.js";

/** A P-256 key. */
export class Key {
  private constructor();
  static generate(): Key;
  /** The key in the contents of a private key's file. */
  static load(contents: Uint8Array | string): Key;
  /** PEM. Whoever sees it can sign, so logging the key does not show it. */
  readonly privateKey: string;
  /** PEM. */
  readonly publicKey: string;
  readonly fingerprint: string;
}

/**
 * The text of the signed file. `metadata` goes beside the schema, and is not signed. `compat` is the
 * version of SchemaPin whose spelling of numbers is signed.
 * In an object a BigInt is written exactly, and NaN is refused.
 */
export function signSchema(
  schema: object | Uint8Array | string,
  key: Key | Uint8Array | string,
  options?: { metadata?: object; compat?: "1.3" | "1.4" },
): string;

/**
 * Writes the folder's `.schemapin.sig`. A reader sees the old one or the new one, whole. `expiresIn` is in
 * seconds. Verifiers of SchemaPin 1.3 need `compat: "1.3"`, which signs only the files.
 */
export function signSkill(
  folder: string,
  key: Key | Uint8Array | string,
  options: { domain: string; expiresIn?: number; compat?: "1.3" | "1.4" },
): void;

export type VerifierOptions = Pick<
  AgentOptions,
  | "bundle"
  | "directory"
  | "online"
  | "pinStore"
  | "caCertificates"
  | "connectTo"
  | "allowPrivateAddresses"
  | "timeout"
> & {
  /** The PEM of the key that must have signed `bundle`. A signed bundle needs it. */
  bundleAuthority?: string;
  /** Accept a skill whose signature has expired. */
  allowExpired?: boolean;
  /** Accept what was signed under another name than `toolId`. */
  allowOtherName?: boolean;
  /** Accept a local document without the revocation list that it names. */
  allowMissingRevocations?: boolean;
};

/**
 * Whose signature it must be: that of a key in PEM, of the key that a domain publishes, or of the one at
 * the `schemapin_endpoint` of the domain in an agent's URN. `toolId` is the name that it must be signed
 * under. With none, one pin stands for all of the domain's tools.
 */
export type Expectation = { toolId?: string } & (
  | { publicKey: string; domain?: never; agent?: never }
  | { domain: string; publicKey?: never; agent?: never }
  | { agent: string; publicKey?: never; domain?: never }
);

/** A schema or a skill whose signature holds. */
export interface Verified<Schema = Record<string, unknown> | null> {
  /** What was signed, as `JSON.parse` reads it: an integer beyond 2^53 is rounded. */
  readonly schema: Schema;
  /** A pin holds only the key, so keep this to notice a new version. */
  readonly signedHash: string;
  readonly keyFingerprint: string;
  readonly developerName: string | null;
  readonly pinStatus: "first_use" | "pinned" | null;
  readonly warnings: readonly string[];
}

/**
 * Verifies schemas and skills. Keep one and share it, since it holds the pins and the cache. A refusal is
 * a `PinproofError` with SchemaPin's code, such as `signature_invalid`.
 */
export class Verifier {
  constructor(options?: VerifierOptions);
  /** `signed` is the file itself, since parsing it can change a number and so what was signed. */
  verifySchema(
    signed: Uint8Array | string,
    expected: Expectation,
  ): Promise<Verified<Record<string, unknown>>>;
  /** A link, or a file that was not signed, fails the folder. */
  verifySkill(folder: string, expected: Expectation): Promise<Verified<null>>;
}
