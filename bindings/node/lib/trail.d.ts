import type { Verifier as AgentVerifier } from "./agentpin.js";
import type { RecordId, Verifier as PinVerifier } from "./vectorpin.js";

/** The audience of a credential that names a trail's agent. */
export const AUDIENCE: "urn:pinproof:trail";

/** An Ed25519 key. */
export class Key {
  private constructor();
  static generate(): Key;
  /** The key in the contents of a private key's file. */
  static load(contents: Uint8Array | string): Key;
  /** PEM. Whoever sees it can sign, so logging the key does not show it. */
  readonly privateKey: string;
  /** In hex. */
  readonly publicKey: string;
  /** A credential is bound to the key by giving this as its `wbaJkt`. */
  readonly id: string;
}

/** What an agent declares. It is signed as it stands, so its names are those of the format. */
export interface Intent {
  goal: string;
  allowed_tools?: string[];
  allowed_paths?: string[];
  allowed_network?: string[];
  allowed_entities?: string[];
  secret_access?: boolean;
  non_goals?: string[];
  entity_scope?: Record<string, unknown>;
}

export interface RecorderOptions {
  /** A trail that is resumed must have the same, or none yet. */
  intent?: Intent;
  /** A token for `AUDIENCE` that is bound to the trail's first key. */
  credential?: string;
  /** A file that is checked on opening, and kept up to date on opening, closing and request. */
  checkpoint?: string;
  /** The fields of which only a salted hash is kept. */
  withhold?: (
    "prompt" | "response" | "tool_args" | "tool_output" | "message_content" | "final_output"
  )[];
  /** The file for what is withheld. Without one it is gone for good. */
  openings?: string;
  /** Whether each record waits for the disk, as it does by default. */
  sync?: boolean;
}

/**
 * Appends signed records to a file. Each method returns the record's index once it is stored, and
 * otherwise throws and leaves the trail as it was. A BigInt is written exactly. NaN, a Date, a Map and
 * all else that JSON lacks are refused.
 */
export class Recorder {
  /** A trail that is already at `path` is verified and resumed. */
  constructor(path: string, key: Key | Uint8Array | string, options?: RecorderOptions);
  llmStart(prompt: string): number;
  llmEnd(start: number, response: string): number;
  /** Make the call only once this has returned. */
  toolStart(tool: string, args: object): number;
  toolEnd(start: number, output: string): number;
  /** A call that was refused and never ran. It is reported, and breaks no rule. */
  blocked(tool: string, args: object, reason: string): number;
  /** Any kind of record. `answers` is the index of the start that an end belongs to. */
  record(kind: string, payload: object, options?: { answers?: number }): number;
  /** The pins of what a retriever returned. */
  retrieved(chunks: (string | { pin: string | object; id?: RecordId })[]): number;
  /** Hands the trail over to `key`. Verifiers go on trusting the first one. */
  rotate(key: Key | Uint8Array | string): number;
  /** The trail's length and tree head, signed. Keep it where the agent cannot write. */
  checkpoint(): string;
  /** Ends the run, lets go of the file, and returns the last checkpoint. */
  close(finalOutput?: string): string;
  /** Lets go of the file and leaves the run unclosed, as a crash would. After `close` it does nothing. */
  abandon(): void;
}

/** A trail is at best inconclusive without `publicKey`, `agents` or `trustFirstKey`. */
export interface VerifyOptions {
  /** The trail's first key, in hex or PEM. */
  publicKey?: string;
  /** Anybody can write a trail that passes with this. */
  trustFirstKey?: boolean;
  /** Accepts a trail that cannot show that it is whole: one of `airsdk`, or one resumed after a crash. */
  allowGaps?: boolean;
  /** Allows no gaps, which is the default. It overrides `allowGaps`. */
  strict?: boolean;
  /** The trail must have only grown since each of these texts. */
  checkpoints?: string[];
  /** The file of withheld content: its path, or its contents. */
  openings?: string | Uint8Array;
  requireDelegation?: "auto" | "always" | "never";
  /** Checks the pins of the retrieved chunks. */
  pins?: PinVerifier;
  /** Checks the trail's credential. */
  agents?: AgentVerifier;
  /** The URN that the credential must name. */
  agent?: string;
  /** When the credential must have been valid. By default now. */
  at?: Date;
}

/** One rule, broken at one step. */
export interface Violation {
  readonly checkId: string;
  readonly title: string;
  readonly severity: "critical" | "high";
  readonly stepIndex: number;
  readonly stepId: string;
  readonly evidence: string;
  readonly expected: string;
  readonly actual: string;
  /** The steps by which a secret reached the network. */
  readonly causalPath: readonly number[];
}

/** Test `verdict`: the object itself is always truthy. */
export interface Report {
  readonly verdict: "verified" | "failed" | "inconclusive";
  readonly intent: string;
  readonly intentSource: "declaration" | "extracted" | "none";
  readonly violations: readonly Violation[];
  readonly checkedSteps: number;
  readonly totalSteps: number;
  readonly summary: string;
  /** The URN in a credential that was verified. */
  readonly agent: string | null;
  /** What makes the trail inconclusive. */
  readonly doubts: readonly string[];
  /** What the verdict does not cover. */
  readonly warnings: readonly string[];
}

/**
 * Verifies a trail, and holds it to its intent. It rejects if it cannot read it. A string is the path of
 * its file, and bytes are the contents.
 */
export function verifyIntent(trail: string | Uint8Array, options?: VerifyOptions): Promise<Report>;
