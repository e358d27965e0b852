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
 * The text of the signed file. `metadata` goes beside the schema, and is not signed. To keep a number
 * such as `2.0`, give the schema as text. In an object a BigInt is written exactly, and NaN is refused.
 */
export function signSchema(
  schema: object | Uint8Array | string,
  key: Key | Uint8Array | string,
  options?: { metadata?: object },
): string;

/** Writes the folder's `.schemapin.sig`. A reader sees the old one or the new one, whole. */
export function signSkill(
  folder: string,
  key: Key | Uint8Array | string,
  options: { domain: string },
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
>;

/**
 * Whose signature it must be: that of a key in PEM, of the key that a domain publishes, or of the one at
 * the `schemapin_endpoint` of the domain in an agent's URN. With no `toolId`, one pin stands for all of
 * the domain's tools.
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
