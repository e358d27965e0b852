import type { IncomingMessage, ServerResponse } from "node:http";

import type { Agent, Verifier } from "./agentpin.js";
import type { PinproofError } from "./index.js";

/** With no rules, any agent of an accepted issuer may do anything. */
export interface Rules {
  /**
   * The capabilities that each route needs, such as `{ "GET /reports/*": ["read:reports"] }`. Once there
   * is one, a request that matches none is refused.
   */
  routes?: Record<string, string[]>;
  /** Routes that need no credential. */
  public?: string[];
  /** All that an issuer's agents may do here, whatever it declares. `*` is every other issuer. */
  grants?: Record<string, string[]>;
  /** The addresses or ranges whose `X-Forwarded-For` is believed. Express's own setting is not used. */
  trustedProxies?: string[];
  /** The hosts that a signed request may be for. */
  hosts?: string[];
  /** Lets each bearer credential in only once. A signed request always passes only once. */
  refuseReplays?: boolean;
  /** Lets a browser's CORS preflight through with no credential and no agent. */
  allowPreflight?: boolean;
  /** Accepts a bound credential on a request whose signature leaves out its body. */
  allowUnsignedBody?: boolean;
  /** The longest signed body, which is held in memory until it is checked. By default 16 MiB. */
  maxBodyBytes?: number;
  /** Is told the whole reason for each refusal, for a log. */
  onRefusal?: (error: PinproofError, request: IncomingMessage) => void;
}

/** Middleware that lets only verified agents through, and puts each in `request.agent`. It goes before any body parser. */
export function agentGuard(
  options: Rules & ({ issuers: string[] | "any"; audience: string } | { verifier: Verifier }),
): (request: IncomingMessage, response: ServerResponse, next: (error?: unknown) => void) => void;

declare global {
  namespace Express {
    interface Request {
      /** There is none on a public route. */
      agent?: Agent;
    }
  }
}
