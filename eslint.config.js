import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/", ".tools/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["runtime/**"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**", "benchmarks/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
