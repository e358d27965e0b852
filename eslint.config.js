import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", "bindings/node/wasm"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["bindings/node/lib/*.js"], languageOptions: { sourceType: "commonjs" } },
  {
    files: ["crates/agentgate/src/page/*.js", "bindings/node/web/*.js"],
    languageOptions: { globals: globals.browser },
  },
];
