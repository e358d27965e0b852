// Builds the addon for this platform, and puts it in the package. Arguments go to cargo.
// `--built FILE` takes a library that is built already.

import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";

const here = new URL(".", import.meta.url);

/** @param {string[]} args */
function build(args) {
  const command = ["build", "--locked", "--message-format=json-render-diagnostics", ...args];
  const messages = execFileSync(process.env.CARGO ?? "cargo", command, {
    cwd: here,
    encoding: "utf8",
    maxBuffer: Infinity,
    stdio: ["ignore", "pipe", "inherit"],
  });
  return messages
    .split("\n")
    .filter((line) => line.startsWith("{"))
    .map((line) => JSON.parse(line))
    .find((message) => message.target?.name === "pinproof_node" && message.filenames).filenames[0];
}

const args = process.argv.slice(2);
const library = args[0] === "--built" ? args[1] : build(args);
const addon = new URL(`pinproof.${process.platform}-${process.arch}.node`, here);
// Writing over a library that a process has loaded would crash it.
rmSync(addon, { force: true });
copyFileSync(library, addon);
