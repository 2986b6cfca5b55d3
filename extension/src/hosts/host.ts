// The interface that a view requires of its host, and the client for kernel requests.
import { type ViewPayload, decodePayload } from "../model/payload";

export interface Plotly {
  react(node: HTMLElement, data: object[], layout: object, config: object): Promise<unknown>;
  purge(node: HTMLElement): void;
}

export interface Host {
  loadPlotly(): Promise<Plotly>;
  /** Undefined when no kernel serves the view. */
  sendRequest?<T>(method: string, params?: object): Promise<T>;
  /** Selects a trace from the payload's list. An empty id follows the latest trace. */
  selectTrace?(trace: string): void;
  revealCell?(cell: string): void;
}

/** Responses have an `id`; pushed messages do not. `result` and `scene` are encoded. */
export interface KernelMessage {
  view?: string;
  id?: string;
  result?: string;
  error?: string;
  scene?: string;
}

export class RpcClient {
  private pendingRequests = new Map<string, (reply: KernelMessage) => void>();
  private decodeQueue = Promise.resolve();

  constructor(
    private send: (request: object) => void,
    private onPayload: (payload: ViewPayload) => void,
  ) {}

  sendRequest = async <T>(method: string, params: object = {}): Promise<T> => {
    // Every browser tab receives every response, so ids must be unique across tabs.
    const id = Math.random().toString(36).slice(2);
    const reply = await new Promise<KernelMessage>((resolve) => {
      this.pendingRequests.set(id, resolve);
      this.send({ id, method, params });
    });
    if (reply.result === undefined) throw new Error(reply.error);
    return decodePayload<T>(reply.result);
  };

  handleMessage(message: KernelMessage): void {
    const { id, scene: encodedPayload } = message;
    if (encodedPayload)
      this.decodeQueue = this.decodeQueue
        .then(() => decodePayload<ViewPayload>(encodedPayload))
        .then(this.onPayload);
    if (id) {
      this.pendingRequests.get(id)?.(message);
      this.pendingRequests.delete(id);
    }
  }

  /** Rejects all pending requests. */
  close(): void {
    for (const id of this.pendingRequests.keys())
      this.handleMessage({ id, error: "The kernel is disconnected." });
  }
}
