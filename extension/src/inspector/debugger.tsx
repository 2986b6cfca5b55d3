// The controls of a paused run: step, resume and stop, and edits to the window about to be sent.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { useHost } from "../context";
import type { PositionedBlock } from "../model/blocks";
import type { DebuggerState } from "../model/payload";
import type { InspectorState } from "./state";

/** Returns a function that sends a debugger command, and an element that shows its error. */
function useCommand() {
  const { sendRequest } = useHost();
  const [errorMessage, setErrorMessage] = useState("");
  const sendCommand = async (name: string, ...args: unknown[]) => {
    setErrorMessage("");
    return sendRequest?.("command", { name, args }).then(
      () => true,
      (error: Error) => setErrorMessage(error.message),
    );
  };
  const errorNotice = errorMessage && (
    <p class="cl-note cl-bad" role="alert">
      {errorMessage}
    </p>
  );
  return [sendCommand, errorNotice] as const;
}

export function DebugBar({
  debugging: { state, reason },
  view,
}: {
  debugging: DebuggerState;
  view: InspectorState;
}) {
  const [sendCommand, errorNotice] = useCommand();
  const [setting, setSetting] = useState("");
  const connected = useHost().sendRequest !== undefined;
  const paused = state === "paused";
  const runCommand = (name: string) => {
    view.selectStep(view.trace.steps.length - 1);
    if (paused) void sendCommand(name);
  };
  const applySetting = (event: Event) => {
    event.preventDefault();
    void sendCommand("configure", setting).then((succeeded) => succeeded && setSetting(""));
  };
  return (
    <>
      <div class="cl-debug">
        <span role="status">
          <b>{{ paused: "Paused", running: "Running", done: "Finished" }[state]}</b> {reason}
        </span>
        {connected && state !== "done" && (
          <>
            <span class="cl-end cl-line">
              <button class="cl-primary" aria-disabled={!paused} onClick={() => runCommand("step")}>
                Step
              </button>
              <button aria-disabled={!paused} onClick={() => runCommand("resume")}>
                Resume
              </button>
              <button onClick={() => sendCommand("stop")}>Stop</button>
              <button aria-disabled={!paused} onClick={() => runCommand("undo")}>
                Undo edit
              </button>
            </span>
            <form class="cl-line" onSubmit={applySetting}>
              <input
                aria-label="Change a setting"
                placeholder="budget=2000"
                size={14}
                value={setting}
                onInput={(event) => setSetting(event.currentTarget.value)}
              />
              <button disabled={!paused || !setting}>Set</button>
            </form>
          </>
        )}
      </div>
      {errorNotice}
    </>
  );
}

export function BlockEditor({
  view,
  block,
  children,
}: {
  view: InspectorState;
  block: PositionedBlock;
  children: ComponentChildren;
}) {
  const { sendRequest } = useHost();
  const [sendCommand, errorNotice] = useCommand();
  const [draft, setDraft] = useState<string>();
  const [target, setTarget] = useState(view.blocks.length - 1);
  const { index } = block;
  if (!sendRequest) return <>{children}</>;
  const moveBlock = (event: Event) => {
    event.preventDefault();
    void sendCommand("move", index, target);
  };
  // The displayed text has control characters escaped, so fetch the original for editing.
  const startRewrite = () => sendRequest<string>("source", { index }).then(setDraft);
  const saveDraft = () =>
    sendCommand("rewrite", index, draft).then((succeeded) => succeeded && setDraft(undefined));
  return (
    <>
      {draft === undefined ? (
        <div class="cl-toolbar">
          <button onClick={() => sendCommand("drop", index)}>Drop</button>
          <button onClick={() => sendCommand("pin", index)}>Pin</button>
          <button onClick={startRewrite}>Rewrite</button>
          <form class="cl-line" onSubmit={moveBlock}>
            <button>Move to</button>
            <input
              type="number"
              aria-label="The block to move it to"
              required
              min={0}
              max={view.blocks.length - 1}
              value={target}
              onInput={(event) => setTarget(+event.currentTarget.value)}
            />
          </form>
        </div>
      ) : (
        <div class="cl-toolbar">
          <button class="cl-primary" onClick={saveDraft}>
            Save
          </button>
          <button onClick={() => setDraft(undefined)}>Cancel</button>
        </div>
      )}
      {errorNotice}
      {draft === undefined ? (
        children
      ) : (
        <textarea
          class="cl-text"
          aria-label="New text"
          rows={8}
          value={draft}
          onInput={(event) => setDraft(event.currentTarget.value)}
        />
      )}
    </>
  );
}
