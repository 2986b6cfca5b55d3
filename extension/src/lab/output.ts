// The MIME renderer. It needs no widget model, so it also works in a reopened notebook.
import type { IRenderMime } from "@jupyterlab/rendermime";
import { type ViewPayload, decodePayload } from "../model/payload";
import { channels, loadPlotlyFromServer } from "./channel";
import { KernelView } from "./kernel-view";

const MIME_TYPE = "application/vnd.context-lab.v1+json";

class OutputRenderer extends KernelView implements IRenderMime.IRenderer {
  private saved?: { channel: string; view: string; scene: ViewPayload };

  protected get viewId(): string {
    return this.saved?.view ?? "";
  }

  protected findChannel() {
    return [...channels.values()].find(({ id }) => id === this.saved?.channel);
  }

  protected showDisconnected(): void {
    if (this.saved)
      this.mounted.showPayload(this.saved.scene, { loadPlotly: loadPlotlyFromServer });
  }

  async renderModel({ data }: IRenderMime.IMimeModel): Promise<void> {
    const { channel, view, scene } = data[MIME_TYPE] as Record<string, string>;
    const saved = { channel, view, scene: await decodePayload<ViewPayload>(scene) };
    if (this.isDisposed) return;
    if (view !== this.viewId) this.disconnect();
    this.saved = saved;
    if (!this.isLive) this.showDisconnected();
    this.reconnect();
  }
}

/** `safe: false` keeps an untrusted notebook's figures from plotly.js; it shows static HTML. */
export const outputFactory: IRenderMime.IRendererFactory = {
  safe: false,
  mimeTypes: [MIME_TYPE],
  createRenderer: () => new OutputRenderer(),
};
