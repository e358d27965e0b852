// What the scripts here use of `pinproof-wasm`, the module that wasm-bindgen writes.

export default function start(options: { module_or_path: URL }): Promise<unknown>;
export function initSync(options: { module: BufferSource | WebAssembly.Module }): unknown;
/** Only in the page's build. It returns JSON. */
export function explain(subject: Uint8Array, names: string[], files: Uint8Array[], audience: string, allowGaps: boolean): string;
