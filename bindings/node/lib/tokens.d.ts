/** Give one of `tokenFile` and `token`. It is read, or called, for each exchange. */
export interface TokenOptions {
  /** The file that holds the workload's own OIDC token. */
  tokenFile?: string | URL;
  /** A function that gets that token. */
  token?: () => string | Promise<string>;
  /** The service to be called. It can be left out if the workload may call only one. */
  audience?: string;
  /** Asks for fewer capabilities than the token service would give. */
  capabilities?: string[];
  /** Permits plain HTTP beyond loopback. */
  allowClear?: boolean;
}

/**
 * The credentials that the token service at `url` issues to this workload. While the service is
 * unavailable, the last one is used until it expires. A failure is a `PinproofError` with one of
 * OAuth's codes, such as `invalid_scope`.
 */
export class TokenSource {
  constructor(url: string | URL, options: TokenOptions);
  /** The current credential. It is renewed once half of its life has passed. */
  credential(): Promise<string>;
  /**
   * A `fetch` that presents the credential to `origin`, and refuses any other. A path is taken to be on
   * that origin. After a 401, the next request has a new credential.
   */
  fetchFor(origin: string | URL): typeof fetch;
}
