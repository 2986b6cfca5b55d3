// The inspector's header: the trace selector and the step selector.
import { useHost, usePayload } from "../context";
import { formatCount, formatDollars, pluralize, getStepLabel } from "../model/format";
import type { InspectorState } from "./state";

export function Header({ view }: { view: InspectorState }) {
  const { trace, step, stepIndex, selectStep } = view;
  const { revealCell } = useHost();
  const { cell } = step;
  const lastIndex = trace.steps.length - 1;
  const details = [
    step.model,
    step.agent && `agent ${step.agent}`,
    lastIndex > 0 &&
      step.name === undefined &&
      pluralize((trace.steps[lastIndex].number ?? lastIndex) + 1, "step"),
    trace.cost ? formatDollars(trace.cost, trace.unbilled) : undefined,
    trace.origin,
  ];
  return (
    <div class="cl-header">
      <Title name={trace.name} />
      <span class="cl-facts cl-muted">{details.filter(Boolean).join(" · ")}</span>
      {revealCell && cell && <button onClick={() => revealCell(cell)}>Go to cell</button>}
      {lastIndex > 0 ? (
        <span class="cl-stepper">
          <button
            aria-label="Previous step"
            aria-disabled={stepIndex === 0}
            onClick={() => selectStep(Math.max(0, stepIndex - 1))}
          >
            ‹
          </button>
          <b style={{ minWidth: `${formatCount(lastIndex).length + 6}ch` }}>{getStepLabel(step)}</b>
          <button
            aria-label="Next step"
            aria-disabled={stepIndex === lastIndex}
            onClick={() => selectStep(Math.min(lastIndex, stepIndex + 1))}
          >
            ›
          </button>
        </span>
      ) : (
        step.number !== undefined && <b>{getStepLabel(step)}</b>
      )}
    </div>
  );
}

function Title({ name }: { name: string }) {
  const { traces, chosen: selectedTrace, live } = usePayload();
  const { selectTrace, sendRequest } = useHost();
  return (
    <>
      {selectTrace && traces && traces.length > 1 ? (
        <select
          class="cl-title"
          aria-label="Trace"
          value={selectedTrace ?? ""}
          onChange={(event) => selectTrace(event.currentTarget.value)}
        >
          {live && (
            <option value="">{selectedTrace ? "Follow the latest" : `${name} (latest)`}</option>
          )}
          {traces.map(([id, label]) => (
            <option key={id} value={id}>
              {label}
            </option>
          ))}
        </select>
      ) : (
        <b class="cl-title">{name}</b>
      )}
      {live && (
        <span class={sendRequest ? "cl-live" : "cl-tag"}>{sendRequest ? "live" : "saved"}</span>
      )}
    </>
  );
}

export function EmptyState() {
  const { live } = usePayload();
  const { sendRequest } = useHost();
  return (
    <div class="cl-empty">
      <div class="cl-track" />
      <b>No model calls yet</b>
      <p class="cl-muted">
        {live && sendRequest && "Run your own code as it is: each call shows here as it is made. "}
        To look at a recorded run now, try <code>%context sample</code>;{" "}
        <code>%context traces</code> lists earlier runs.
      </p>
    </div>
  );
}
