// The only code in a widget's saved state. It shows static HTML until the kernel sends the bundle.
import type { KernelMessage } from "./host";

export interface WidgetModel {
  get(name: "html" | "key"): string;
  send(content: object): void;
  on(event: "msg:custom", listener: (message: KernelMessage & Assets) => void): void;
  off(event: "msg:custom", listener: (message: KernelMessage & Assets) => void): void;
}

export interface Assets {
  program?: string;
  plotly?: string;
}

export interface WidgetModule {
  start(
    model: WidgetModel,
    node: HTMLElement,
    plotly: string,
    lastMessage?: KernelMessage,
  ): () => void;
}

interface SharedAssets {
  ready: Promise<[WidgetModule, string]>;
  supplyAssets(assets: Assets): void;
  hasAssets: boolean;
}

function createSharedAssets(): SharedAssets {
  let resolve: (assets: Assets) => void;
  const ready = new Promise<Assets>((resolveAssets) => (resolve = resolveAssets)).then(
    async (assets) => {
      const blob = new Blob([assets.program ?? ""], { type: "text/javascript" });
      return [await import(URL.createObjectURL(blob)), assets.plotly] as [WidgetModule, string];
    },
  );
  const supplyAssets = (assets: Assets) => {
    shared.hasAssets = true;
    resolve(assets);
  };
  return { ready, supplyAssets, hasAssets: false };
}

const shared = ((globalThis as { contextLabWidget?: SharedAssets }).contextLabWidget ??=
  createSharedAssets());

function render({ model, el }: { model: WidgetModel; el: HTMLElement }): () => void {
  let lastMessage: KernelMessage | undefined;
  let stop: (() => void) | undefined;
  let isRemoved = false;
  const handleMessage = (message: KernelMessage & Assets) => {
    if (message.program) shared.supplyAssets(message);
    if (message.scene) lastMessage = message;
  };
  // The kernel escaped this HTML, and it has the same trust level as the widget's code.
  el.append(document.createRange().createContextualFragment(model.get("html")));
  model.on("msg:custom", handleMessage);
  if (!shared.hasAssets) model.send({ method: "assets" });
  void shared.ready.then(([program, plotly]) => {
    if (!isRemoved) stop = program.start(model, el, plotly, lastMessage);
  });
  return () => {
    isRemoved = true;
    model.off("msg:custom", handleMessage);
    stop?.();
  };
}

export default { render };
