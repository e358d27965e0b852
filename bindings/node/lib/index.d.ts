export * as agentpin from "./agentpin.js";
export * as gate from "./gate.js";
export * as schemapin from "./schemapin.js";
export * as seals from "./seals.js";
export * as tokens from "./tokens.js";
export * as trail from "./trail.js";
export * as vectorpin from "./vectorpin.js";

/** A refusal. Its message is safe to log. */
export class PinproofError extends Error {
  private constructor();
  /** One of the codes of the specification, such as `CREDENTIAL_EXPIRED`. */
  readonly code: string;
  /** Whether the thing could not be checked, as opposed to being wrong. */
  readonly unavailable: boolean;
}
