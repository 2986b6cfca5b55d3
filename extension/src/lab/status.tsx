// The status bar item: the active notebook's recording state and latest window utilization.
import type { INotebookTracker } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";
import { render } from "preact";
import { formatCount, formatUtilization } from "../model/format";
import { channelsChanged, type Status } from "./channel";
import { getActiveChannel } from "./panel";

const BUTTON_STYLE =
  "all: unset; outline: revert; cursor: pointer; padding: 0 5px; line-height: 24px; font-size: var(--jp-ui-font-size1)";

export function createStatusItem(notebooks: INotebookTracker, openPanel: () => void): Widget {
  const item = new Widget();
  item.id = "context-lab-status";
  const renderStatus = () => {
    const status = getActiveChannel(notebooks)?.status;
    render(status ? <StatusButton status={status} onClick={openPanel} /> : null, item.node);
  };
  notebooks.currentChanged.connect(renderStatus);
  channelsChanged.connect(renderStatus);
  return item;
}

function StatusButton({
  status: { recording: isRecording, latest },
  onClick,
}: {
  status: Status;
  onClick(): void;
}) {
  const labels = [isRecording ? "Recording" : "Not recording"];
  if (latest) labels.push(`${latest.estimated ? "~" : ""}${formatCount(latest.tokens)} tokens`);
  if (latest?.budget)
    labels.push(`${formatUtilization(latest.tokens, latest.budget)} ${latest.level}`);
  const color = latest?.color ?? "var(--jp-brand-color1)";
  const fill = isRecording ? color : "none";
  return (
    <button style={BUTTON_STYLE} title="Open Context Lab" onClick={onClick}>
      <svg width="14" height="10" aria-hidden="true">
        <circle cx="5" cy="5" r="4" style={{ fill, stroke: color }} />
      </svg>
      {labels.join(" · ")}
    </button>
  );
}
