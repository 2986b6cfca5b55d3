// One channel per kernel carries every view's traffic and the recording status.
import type { ISessionContext } from "@jupyterlab/apputils";
import { PageConfig } from "@jupyterlab/coreutils";
import type { Kernel } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";
import type { KernelMessage } from "../hosts/host";
import { loadPlotly } from "../hosts/plotly";
import { createSender } from "./subshell";

const COMM_TARGET = "context-lab";

export interface Status {
  recording: boolean;
  latest?: {
    tokens: number;
    budget: number | null;
    level: string;
    color: string;
    estimated: boolean;
  };
}

export class KernelChannel {
  status?: Status;
  readonly received = new Signal<this, KernelMessage>(this);
  readonly kernelId: string;
  readonly send: (request: object) => void;

  constructor(
    kernelId: Kernel.IKernelConnection,
    readonly id: string,
  ) {
    const comm = kernelId.createComm(COMM_TARGET, id);
    comm.onMsg = ({ content }) => {
      const message = content.data as KernelMessage & { status?: Status };
      if (!message.status) return this.received.emit(message);
      this.status = message.status;
      channelsChanged.emit();
    };
    comm.onClose = () => removeChannel(kernelId.id);
    this.kernelId = kernelId.id;
    this.send = createSender(
      kernelId,
      kernelId.createComm(`${COMM_TARGET}-requests`, `${id}-requests`),
    );
    this.send({ method: "status" });
  }
}

/** The open channels, by the id of their kernel. */
export const channels = new Map<string, KernelChannel>();
export const channelsChanged = new Signal<object, void>({});

function openChannel(kernel: Kernel.IKernelConnection, id: string): void {
  if (kernel.isDisposed || kernel.hasComm(id)) return;
  channels.set(kernel.id, new KernelChannel(kernel, id));
  // Preload plotly.js, because a view usually follows.
  loadPlotlyFromServer().catch(() => undefined);
  channelsChanged.emit();
}

function removeChannel(kernelId: string): void {
  if (channels.delete(kernelId)) channelsChanged.emit();
}

/** Maintains a channel to the current kernel of a notebook or console. */
export function trackSession(context: ISessionContext): void {
  const trackCurrentKernel = () => {
    const kernel = context.session?.kernel;
    if (kernel?.handleComms) void trackKernel(kernel);
  };
  context.kernelChanged.connect(trackCurrentKernel);
  trackCurrentKernel();
}

/** Cell ids, keyed by kernel id and execution label, such as In[3]. */
export const cellIdsByLabel = new Map<string, string>();

function trackCellExecutions(kernel: Kernel.IKernelConnection): void {
  const cellIdsByRequest = new Map<string, string>();
  kernel.anyMessage.connect((_, { msg: { header, parent_header, metadata, content } }) => {
    if (header.msg_type === "execute_request")
      cellIdsByRequest.set(header.msg_id, String(metadata.cellId));
    const cellId =
      header.msg_type === "execute_input" &&
      cellIdsByRequest.get((parent_header as typeof header).msg_id);
    if (cellId)
      cellIdsByLabel.set(
        `${kernel.id} In[${(content as { execution_count: number }).execution_count}]`,
        cellId,
      );
  });
}

const trackedKernels = new WeakSet<Kernel.IKernelConnection>();

async function trackKernel(kernel: Kernel.IKernelConnection): Promise<void> {
  if (trackedKernels.has(kernel)) return;
  trackedKernels.add(kernel);
  trackCellExecutions(kernel);
  kernel.iopubMessage.connect((_, { header, content }) => {
    const { comm_id, data } = content as { comm_id: string; data: { hello?: string } };
    if (header.msg_type === "comm_msg" && data.hello === COMM_TARGET) openChannel(kernel, comm_id);
  });
  kernel.disposed.connect(() => removeChannel(kernel.id));
  kernel.statusChanged.connect((_, status) => {
    if (["restarting", "autorestarting", "dead"].includes(status)) removeChannel(kernel.id);
  });
  // After a page reload the hello message is not repeated, so query the existing comms.
  const reply = await kernel.requestCommInfo({ target_name: COMM_TARGET }).catch(() => undefined);
  const [id] = Object.keys(reply?.content.status === "ok" ? reply.content.comms : {});
  if (id) openChannel(kernel, id);
}

export function loadPlotlyFromServer() {
  return loadPlotly(async () => {
    const response = await fetch(
      `${PageConfig.getOption("fullLabextensionsUrl")}/context-lab/static/plotly.js`,
    );
    if (!response.ok) throw new Error(`the server responded with status ${response.status}`);
    return response.text();
  });
}
