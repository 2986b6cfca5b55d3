// The side panel: the live inspector of whichever notebook is active.
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { INotebookTracker } from "@jupyterlab/notebook";
import { cellIdsByLabel, channels } from "./channel";
import { KernelView } from "./kernel-view";

export function getActiveChannel(notebooks: INotebookTracker) {
  return channels.get(notebooks.currentWidget?.sessionContext.session?.kernel?.id ?? "");
}

export class SidePanel extends KernelView {
  protected readonly viewId = "panel";

  constructor(
    private notebooks: INotebookTracker,
    private startRecording: () => void,
  ) {
    super();
    this.id = "context-lab-panel";
    this.addClass("cl-side");
    this.node.style.cssText = "overflow: auto; background: var(--jp-layout-color1)";
    notebooks.currentChanged.connect(this.refresh, this);
  }

  /** A hidden panel sends no requests. */
  protected findChannel() {
    return this.isVisible ? getActiveChannel(this.notebooks) : undefined;
  }

  protected showDisconnected(): void {
    if (this.findChannel())
      return this.mounted.showMessage(<p class="cl-muted cl-waiting">Waiting for the kernel…</p>);
    this.mounted.showMessage(
      this.notebooks.currentWidget ? (
        <>
          <b>This notebook is not recording</b>
          <p class="cl-muted">
            Run <code>%load_ext context_lab</code>, and each model call shows here as it is made.
          </p>
          <button class="cl-primary" onClick={this.startRecording}>
            Start recording
          </button>
        </>
      ) : (
        <>
          <b>No notebook is open</b>
          <p class="cl-muted">Open one to see the context windows of its model calls.</p>
        </>
      ),
    );
  }

  protected revealCell(label: string): void {
    const notebook = this.notebooks.currentWidget?.content;
    const id = cellIdsByLabel.get(`${getActiveChannel(this.notebooks)?.kernelId} ${label}`);
    // After a page reload the cell id is unknown, so match the execution count.
    const isSourceCell = (cell: ICodeCellModel) =>
      id ? cell.id === id : label === `In[${cell.executionCount}]`;
    const index =
      notebook?.widgets.findIndex(({ model }) => isSourceCell(model as ICodeCellModel)) ?? -1;
    if (!notebook || index < 0) return;
    notebook.activeCellIndex = index;
    void notebook.scrollToItem(index, "start");
  }

  protected onAfterShow(): void {
    this.refresh();
  }

  protected onBeforeHide(): void {
    this.closeKernelViews();
  }

  private closeKernelViews(): void {
    for (const channel of channels.values()) channel.send({ view: this.viewId, method: "leave" });
    this.disconnect();
  }

  private refresh(): void {
    if (!this.isVisible) return;
    this.closeKernelViews();
    this.showDisconnected();
    this.reconnect();
  }
}
