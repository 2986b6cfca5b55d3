// Builds the front end into the Python package. With --check, fails if the committed one is stale.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { build, transform } from "esbuild";

const BUILD_DIRECTORY = "lib/labextension";
const PACKAGE_DIRECTORY = "../context_lab/views/labextension";
const PLOTLY_DIRECTORY = "node_modules/plotly.js-cartesian-dist-min";

const inlineStylesPlugin = {
  name: "styles as minified text",
  setup: (plugin) =>
    plugin.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(readFileSync(path), { loader: "css", minify: true });
      return { contents: code.trim(), loader: "text" };
    }),
};

function bundleEntry(entry, outfile, options = {}) {
  const defaults = { bundle: true, minify: true, format: "esm", target: "es2022" };
  return build({
    ...defaults,
    entryPoints: [entry],
    outfile,
    plugins: [inlineStylesPlugin],
    ...options,
  });
}

async function buildAll() {
  rmSync("lib", { recursive: true, force: true });
  await bundleEntry("src/lab/plugin.ts", "lib/plugin.js", {
    external: ["@jupyterlab/*", "@lumino/*"],
  });
  execFileSync(process.execPath, [
    "node_modules/@jupyter/builder/lib/build-labextension.js",
    "--core-package-file=node_modules/@jupyterlab/core-meta/core.package.json",
    ".",
  ]);
  await bundleEntry("src/hosts/loader.ts", `${BUILD_DIRECTORY}/static/loader.js`);
  await bundleEntry("src/hosts/widget.ts", `${BUILD_DIRECTORY}/static/widget.js`);
  await bundleEntry("src/hosts/report.ts", `${BUILD_DIRECTORY}/static/report.js`, {
    format: "iife",
  });
  cpSync(`${PLOTLY_DIRECTORY}/plotly-cartesian.min.js`, `${BUILD_DIRECTORY}/static/plotly.js`);
  cpSync(`${PLOTLY_DIRECTORY}/LICENSE`, `${BUILD_DIRECTORY}/licenses/plotly.js.txt`);
  cpSync("node_modules/preact/LICENSE", `${BUILD_DIRECTORY}/licenses/preact.txt`);
  cpSync("node_modules/diff/LICENSE", `${BUILD_DIRECTORY}/licenses/diff.txt`);
}

function listFiles(directory) {
  const names = readdirSync(directory, { recursive: true });
  return names.filter((name) => statSync(join(directory, name)).isFile());
}

function isStale(name) {
  const [built, committed] = [join(BUILD_DIRECTORY, name), join(PACKAGE_DIRECTORY, name)];
  if (!existsSync(built) || !existsSync(committed)) return true;
  return !readFileSync(built).equals(readFileSync(committed));
}

await buildAll();
if (process.argv.includes("--check")) {
  const stale = [
    ...new Set([...listFiles(BUILD_DIRECTORY), ...listFiles(PACKAGE_DIRECTORY)]),
  ].filter(isStale);
  if (stale.length) {
    console.error(`The committed build is stale (${stale.join(", ")}). Run: npm run build`);
    process.exit(1);
  }
} else {
  rmSync(PACKAGE_DIRECTORY, { recursive: true, force: true });
  cpSync(BUILD_DIRECTORY, PACKAGE_DIRECTORY, { recursive: true });
}
