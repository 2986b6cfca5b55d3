// The cell widget, for front ends without the extension.
import { mountView, type MountedView } from "../app";
import { type KernelMessage, type Host, RpcClient } from "./host";
import type { WidgetModule } from "./loader";
import { loadPlotly } from "./plotly";

const mountedViews = new Map<string, { view: MountedView; unlisten(): void }>();

/** Hosts re-render a widget when its output updates. Reusing the view preserves its state. */
function reuseDetachedView(key: string, node: HTMLElement): MountedView | undefined {
  const previous = mountedViews.get(key);
  if (!previous || previous.view.isAttached) return undefined;
  previous.unlisten();
  previous.view.moveTo(node);
  return previous.view;
}

export const start: WidgetModule["start"] = (model, node, plotly, lastMessage) => {
  const key = model.get("key");
  const view = reuseDetachedView(key, node) ?? mountView(node);
  const client = new RpcClient(
    (request) => model.send(request),
    (payload) => view.showPayload(payload, host),
  );
  const host: Host = {
    loadPlotly: () => loadPlotly(async () => plotly),
    sendRequest: client.sendRequest,
    selectTrace: (trace) => void client.sendRequest("choose", { trace }),
  };
  const handleMessage = (message: KernelMessage) => client.handleMessage(message);
  model.on("msg:custom", handleMessage);
  if (lastMessage) client.handleMessage(lastMessage);
  void client.sendRequest("scene");
  const entry = { view, unlisten: () => model.off("msg:custom", handleMessage) };
  mountedViews.set(key, entry);
  return () => {
    entry.unlisten();
    setTimeout(() => {
      if (mountedViews.get(key) === entry) mountedViews.delete(key);
      if (mountedViews.get(key)?.view !== view) view.remove();
    }, 5_000);
  };
};
