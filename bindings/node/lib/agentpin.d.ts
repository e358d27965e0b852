/** One of a domain's keys. */
export class Issuer {
  constructor(options: {
    domain: string;
    /** The key's id in the discovery document. */
    keyId: string;
    /** PEM. */
    privateKey: Uint8Array | string;
    /** The reference SDKs read only the last two. */
    compat?: "standard" | "sdk-0.4" | "sdk-0.3";
  });
  issue(claims: {
    /** The agent's name or URN. */
    agent: string;
    capabilities: string[];
    audience?: string;
    /** In seconds. By default an hour. */
    ttl?: number;
    constraints?: Record<string, unknown>;
    delegationChain?: object[];
    nonce?: string;
    /** Binds it to the key of this id, which `agentpin wba keygen` prints. */
    wbaJkt?: string;
    now?: Date;
  }): string;
}

/**
 * The subject of a credential that passed every step. The middleware applies the rate, addresses and
 * hours of `constraints`; the rest are up to you.
 */
export interface Agent {
  readonly agentId: string;
  readonly issuer: string;
  /**
   * Whether the verifier's `issuers` list the issuer. Under `"any"` it is false: anybody with a domain
   * can make a valid credential, with any capabilities.
   */
  readonly trusted: boolean;
  readonly credentialId: string;
  readonly keyId: string;
  readonly expires: Date;
  readonly capabilities: readonly string[];
  readonly constraints: Record<string, unknown>;
  readonly delegationChain: object[];
  readonly pinStatus: "first_use" | "pinned" | "rotated";
  readonly warnings: string[];
  may(capability: string): boolean;
}

/** An A2A agent card that its domain signed. */
export interface VerifiedCard {
  readonly domain: string;
  readonly keyId: string;
  readonly pinStatus: Agent["pinStatus"];
  /** What the signature covers, and nothing else. Use this, not the card as it came. */
  readonly card: Record<string, unknown>;
  readonly unsignedMembers: readonly string[];
  readonly warnings: readonly string[];
}

/** The contents of a pin store's two files: the pinned keys, and the revocations that were seen. */
export interface SavedPins {
  readonly file: string;
  readonly state: string;
}

/** Those with no comment are as the flags of `agentpin verify`. */
export interface VerifierOptions {
  /** The domains whose agents are accepted. */
  issuers: string[] | "any";
  /** This service's name. With `null`, a token that names an audience is refused. */
  audience: string | null;
  /** The contents of a bundle's file. It is asked first, then `directory`, then HTTPS. */
  bundle?: Uint8Array | string;
  /** The PEM of the key that must have signed the bundle. */
  bundleKey?: string;
  directory?: string;
  /** The contents of the key directories at these URLs, for bound credentials offline. */
  wbaDirectories?: Record<string, string>;
  /** Whether to use HTTPS. By default, only if there is no other source. */
  online?: boolean;
  /** The file to keep pinned keys in. Without it, they are kept in memory. */
  pinStore?: string;
  /** What `savePins` gave, for a verifier with no `pinStore` to start from. */
  pins?: SavedPins;
  requireMaker?: string[];
  requireSignedRevocations?: boolean;
  maxRevocationAge?: number;
  /** With `audience: null`, accepts tokens that are meant for others. */
  allowAnyAudience?: boolean;
  allowMissingAudience?: boolean;
  allowMissingRevocations?: boolean;
  allowListedRotation?: boolean;
  allowLegacyLinks?: boolean;
  /** The default. It overrides `allowLegacyLinks`. */
  refuseLegacyLinks?: boolean;
  allowLegacyCards?: boolean;
  requirePossession?: boolean;
  /** PEM certificates to trust beside the system's. */
  caCertificates?: string;
  connectTo?: string[];
  allowPrivateAddresses?: boolean;
  /** For each fetch, in seconds. */
  timeout?: number;
}

/** Verifies credentials. Keep one and share it, since it holds the pins and the cache. */
export class Verifier {
  constructor(options: VerifierOptions);
  /** The agent, or a `PinproofError`. */
  verify(token: string | undefined, options?: { now?: Date }): Promise<Agent>;
  /** The same, for a verifier that is not online. */
  verifySync(token: string | undefined, options?: { now?: Date }): Agent;
  /** What `domain` signed of a card, from the contents of its file, or a `PinproofError`. */
  verifyCard(
    domain: string,
    card: Uint8Array | string,
    options?: { now?: Date },
  ): Promise<VerifiedCard>;
  /** What the verifier remembers. Where there are no files, keep this and give it back as `pins`. */
  savePins(): Promise<SavedPins>;
}
