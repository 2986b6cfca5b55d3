// The inspector's root component, which owns the selection state.
import { useEffect, useMemo, useState } from "preact/hooks";
import { usePayload, useSearch } from "../context";
import { getStepBlocks } from "../model/blocks";
import type { TracePayload } from "../model/payload";
import { getKeyTargetIndex } from "../components";
import { DebugBar } from "./debugger";
import { Gauge } from "./gauge";
import { Header } from "./header";
import { WindowMap } from "./map";
import { Tabs } from "./tabs";
import { Timeline } from "./timeline";
import type { InspectorState } from "./state";

interface Props {
  trace: TracePayload;
  /** A request from the enclosing page to select a step. */
  jump?: { step: number };
}

export function Inspector({ trace, jump }: Props) {
  const { debugging } = usePayload();
  const { steps, focus } = trace;
  // With no step selected, the inspector follows the last step as the trace grows.
  const [selectedStep, setSelectedStep] = useState(focus?.step);
  const [tab, setTab] = useState(focus?.tab);
  const [selection, setSelection] = useState<{ id: number; index: number }>();
  const [query, setQuery] = useState(focus?.search ?? "");
  const stepIndex = Math.min(selectedStep ?? Infinity, steps.length - 1);
  const step = steps[stepIndex];
  const blocks = useMemo(() => getStepBlocks(trace, step), [trace, step]);
  const hits = useSearch(trace, query);
  const matchingTextIds = useMemo(() => hits && new Set(hits), [hits]);

  const selectStep = (next: number) =>
    setSelectedStep(next === steps.length - 1 ? undefined : next);
  const openStep = (next: number) => {
    selectStep(next);
    if (steps[next].cut) setTab(undefined);
  };
  useEffect(() => jump && openStep(Math.min(jump.step, steps.length - 1)), [jump]);

  const view: InspectorState = {
    trace,
    stepIndex,
    step,
    curve: trace.curves[step.curve],
    blocks,
    selectedBlock: debugging
      ? blocks[selection?.index ?? -1]
      : blocks.find(({ id }) => id === selection?.id),
    heat: stepIndex === (focus?.step ?? steps.length - 1) ? trace.heat : undefined,
    query,
    matchingTextIds,
    selectStep,
    selectTab: setTab,
    selectBlock: (block) => {
      setSelection(block);
      setTab("blocks");
    },
    search: (text) => {
      setQuery(text);
      setTab("blocks");
    },
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if ((event.target as HTMLElement).matches("input, textarea, select, pre")) return;
    const next = getKeyTargetIndex(event, stepIndex, steps.length);
    if (next !== undefined) selectStep(next);
  };
  return (
    <div class="cl-inspector" data-step={step.number} tabIndex={-1} onKeyDown={onKeyDown}>
      <Header view={view} />
      {debugging && <DebugBar debugging={debugging} view={view} />}
      <Gauge view={view} />
      {steps.length > 1 && step.name === undefined && (
        <Timeline view={view} onStepClick={openStep} />
      )}
      <WindowMap view={view} />
      <Tabs view={view} tab={tab ?? (step.cut && !debugging ? "changes" : "blocks")} />
    </div>
  );
}
