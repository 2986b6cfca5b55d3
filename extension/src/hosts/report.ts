// The host of the standalone report, which embeds its payloads and plotly.js.
import { mountView } from "../app";
import { type ViewPayload, decodePayload } from "../model/payload";
import type { Host } from "./host";
import { loadPlotly } from "./plotly";

const readElementText = (id: string) => document.getElementById(id)?.textContent ?? "";
const { traces, scenes } = JSON.parse(readElementText("scenes")) as {
  traces: [id: string, label: string][];
  scenes: string[];
};
const view = mountView(document.getElementById("report") as HTMLElement);
const host: Host = {
  loadPlotly: () => loadPlotly(() => decodePayload<string>(readElementText("plotly"))),
  selectTrace: (trace) => void showTrace(traces.findIndex(([id]) => id === trace)),
};

async function showTrace(index: number): Promise<void> {
  const payload = await decodePayload<ViewPayload>(scenes[index]);
  view.showPayload({ ...payload, traces, chosen: traces[index]?.[0] }, host);
}

void showTrace(0);
