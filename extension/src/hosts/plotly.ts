// Loads the bundled plotly.js once per page, isolated from other copies and module loaders.
import type { Plotly } from "./host";

const globals = globalThis as { contextLabPlotly?: Promise<Plotly> };

export function loadPlotly(readSource: () => Promise<string>): Promise<Plotly> {
  globals.contextLabPlotly ??= readSource().then(evaluateBundle);
  globals.contextLabPlotly.catch(() => delete globals.contextLabPlotly);
  return globals.contextLabPlotly;
}

/** Runs the bundle as a CommonJS module, so that RequireJS does not capture it. */
function evaluateBundle(source: string): Promise<Plotly> {
  const script = document.createElement("script") as HTMLScriptElement & { exports: Plotly };
  const parts = [
    "(function (module, define) { const theirs = window.Plotly;",
    source,
    "\nwindow.Plotly = theirs })(Object.assign(document.currentScript, { exports: {} }))",
  ];
  script.src = URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
  return new Promise<Plotly>((resolve, reject) => {
    script.onload = () => resolve(script.exports);
    script.onerror = () => reject(new Error("the page refused to run plotly.js"));
    document.head.append(script);
  }).finally(() => {
    URL.revokeObjectURL(script.src);
    script.remove();
  });
}
