export interface GateOptions {
  /** Gives a bearer credential for the gate's audience. It is called for each request. */
  credential: () => string | Promise<string>;
  /** Permits plain HTTP beyond loopback. */
  allowClear?: boolean;
}

/** A client of `agentgate serve`. Whatever it refuses, or cannot be asked, is a `PinproofError`. */
export class Gate {
  constructor(origin: string, options: GateOptions);
  /** What the model may be given in place of `text`. */
  input(text: string): Promise<string>;
  /**
   * Wraps a function that takes one object, and whose values are JSON.
   *
   * It runs only if the gate allows the call, with the arguments that the gate gives back. What it returns,
   * and the words of what it throws, go through the checkpoint of results.
   */
  tool<A extends object, R>(name: string, run: (args: A) => R): (args: A) => Promise<Awaited<R>>;
}
