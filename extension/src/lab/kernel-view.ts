// A view in JupyterLab: live while its kernel serves it, and otherwise its saved payload.
import { Widget } from "@lumino/widgets";
import { mountView } from "../app";
import { type KernelMessage, type Host, RpcClient } from "../hosts/host";
import type { ViewPayload } from "../model/payload";
import { type KernelChannel, channelsChanged, loadPlotlyFromServer } from "./channel";

export abstract class KernelView extends Widget {
  protected mounted = mountView(this.node);
  private channel?: KernelChannel;
  private client?: RpcClient;
  private hasLivePayload = false;

  constructor() {
    super();
    channelsChanged.connect(this.reconnect, this);
  }

  /** The id of this view in the kernel. */
  protected abstract get viewId(): string;
  protected abstract findChannel(): KernelChannel | undefined;
  protected abstract showDisconnected(): void;
  protected revealCell?(cell: string): void;

  protected get isLive(): boolean {
    return this.hasLivePayload;
  }

  protected reconnect(): void {
    const channel = this.findChannel();
    if (channel === this.channel) return;
    this.disconnect();
    this.channel = channel;
    this.showDisconnected();
    if (!channel) return;
    const client = new RpcClient(
      (request) => channel.send({ ...request, view: this.viewId }),
      (payload: ViewPayload) => {
        if (client !== this.client) return;
        this.hasLivePayload = true;
        this.mounted.showPayload(payload, host);
      },
    );
    const host: Host = {
      loadPlotly: loadPlotlyFromServer,
      sendRequest: client.sendRequest,
      selectTrace: (trace) => void client.sendRequest("choose", { trace }).catch(() => undefined),
      revealCell: this.revealCell?.bind(this),
    };
    this.client = client;
    channel.received.connect(this.handleMessage, this);
    // If the kernel has closed the view, the request fails and the saved payload remains.
    const requestPayload = () =>
      client === this.client &&
      !this.hasLivePayload &&
      client.sendRequest("scene").catch(() => undefined);
    void requestPayload();
    // Retry once, in case the subshell was still starting.
    setTimeout(requestPayload, 4_000);
  }

  protected disconnect(): void {
    this.channel?.received.disconnect(this.handleMessage, this);
    this.client?.close();
    this.channel = this.client = undefined;
    this.hasLivePayload = false;
  }

  private handleMessage(_: KernelChannel, message: KernelMessage): void {
    if (message.view === this.viewId) this.client?.handleMessage(message);
  }

  dispose(): void {
    this.disconnect();
    this.mounted.remove();
    super.dispose();
  }
}
