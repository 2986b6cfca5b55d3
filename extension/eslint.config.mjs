import js from "@eslint/js";
import { defineConfig } from "eslint/config";
// typescript-eslint needs the TypeScript 6 API, so package.json installs that as "typescript".
// tsc is TypeScript 7, installed as "@typescript/native".
import typescript from "typescript-eslint";

export default defineConfig(js.configs.recommended, typescript.configs.strict, {
  rules: {
    "no-restricted-syntax": [
      "error",
      {
        selector: "[name=/^(innerHTML|outerHTML|insertAdjacentHTML|dangerouslySetInnerHTML)$/]",
        message: "Recorded text must stay text.",
      },
    ],
  },
});
