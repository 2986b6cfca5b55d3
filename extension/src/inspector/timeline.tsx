// The timeline. The cursor and tracks are overlays, so selecting a step does not redraw the chart.
import { useMemo, useState } from "preact/hooks";
import { Chart } from "../chart";
import { useTheme } from "../context";
import { getBlock, findRuns } from "../model/blocks";
import {
  formatCount,
  formatUtilization,
  toCssPercent,
  getStepLabel,
  formatStepTokens,
} from "../model/format";
import type { TracePayload, Step } from "../model/payload";
import { Swatch, useWidth } from "../components";
import { getFullRange, MARGIN, collectMarks, buildTimelineFigure } from "./plot";
import type { InspectorState } from "./state";

type TimelineTrack = [name: string, runs: [first: number, length: number][]];

export function Timeline({
  view,
  onStepClick,
}: {
  view: InspectorState;
  onStepClick(stepIndex: number): void;
}) {
  const { trace, stepIndex, step, matchingTextIds } = view;
  const { steps } = trace;
  const theme = useTheme();
  const [ref, width] = useWidth<HTMLDivElement>();
  const agents = useMemo(() => buildAgentTracks(steps), [steps]);
  const matches = useMemo(
    () => (matchingTextIds ? [buildMatchTrack(trace, matchingTextIds)] : []),
    [trace, matchingTextIds],
  );
  const leftMargin = agents.length ? 84 : 44;
  const figure = useMemo(() => buildTimelineFigure(trace, theme, leftMargin), [trace, leftMargin]);
  const marks = useMemo(() => collectMarks(trace), [trace]);
  const [[low, high], setRange] = useState(getFullRange(trace));
  const [hovered, setHovered] = useState<number>();

  const getPosition = (first: number, length = 1) => ({
    left: toCssPercent(first - 0.5 - low, high - low),
    width: toCssPercent(length, high - low),
  });
  const getStepAtPointer = (event: MouseEvent) => {
    const box = (ref.current as HTMLElement).getBoundingClientRect();
    const fraction = (event.clientX - box.left - leftMargin) / (box.width - leftMargin - MARGIN.r);
    return Math.max(0, Math.min(steps.length - 1, Math.round(low + fraction * (high - low))));
  };
  return (
    <div class="cl-section">
      <div class="cl-caption">
        <b>Tokens by step</b>
        {marks.map(({ label, glyph, color }) => (
          <span key={label}>
            <i class="cl-glyph" style={{ color }} data-glyph={glyph} /> {label}
          </span>
        ))}
        <span class="cl-hint">
          Click or use ← →{figure.layout.dragmode && ", drag to zoom, double-click to reset"}
        </span>
      </div>
      <div
        ref={ref}
        class="cl-timeline"
        style={{ "--left": `${leftMargin}px`, "--right": `${MARGIN.r}px` }}
        role="slider"
        tabIndex={0}
        aria-label="Step"
        aria-valuemin={0}
        aria-valuemax={steps.length - 1}
        aria-valuenow={stepIndex}
        aria-valuetext={`${getStepLabel(step)}: ${formatStepTokens(step)} tokens, ${step.level}`}
        onClick={(event) => {
          onStepClick(getStepAtPointer(event));
          ref.current?.focus({ preventScroll: true });
        }}
        onMouseMove={(event) => setHovered(getStepAtPointer(event))}
        onMouseLeave={() => setHovered(undefined)}
      >
        <Chart figure={figure} width={width} onRange={setRange} />
        {[...agents, ...matches].map(([name, runs]) => (
          <div key={name} class="cl-lane">
            <span title={name}>{name}</span>
            <div>
              {runs.map(([first, length]) => (
                <i key={first} style={getPosition(first, length)} />
              ))}
            </div>
          </div>
        ))}
        <div class="cl-overlay">
          {stepIndex > low && stepIndex < high && (
            <i class="cl-cursor" style={getPosition(stepIndex)} />
          )}
          {hovered !== undefined && steps[hovered] && (
            <StepTooltip
              step={steps[hovered]}
              fraction={(hovered - low) / (high - low)}
              halfStepWidth={0.5 / (high - low)}
            />
          )}
        </div>
      </div>
    </div>
  );
}

function StepTooltip({
  step,
  fraction,
  halfStepWidth,
}: {
  step: Step;
  fraction: number;
  halfStepWidth: number;
}) {
  const theme = useTheme();
  const side =
    fraction > 0.5
      ? { right: toCssPercent(1 - fraction + halfStepWidth) }
      : { left: toCssPercent(fraction + halfStepWidth) };
  return (
    <div class="cl-tip" style={side}>
      <div>
        <b>{getStepLabel(step)}</b>{" "}
        {step.budget ? `${formatUtilization(step.tokens, step.budget)} full` : ""}
        <b class="cl-end">{formatStepTokens(step)}</b>
      </div>
      {Object.entries(step.segments)
        .reverse()
        .map(([segment, tokens]) => (
          <div key={segment}>
            <Swatch segment={segment} />
            {theme.segments[segment].label}
            <span class="cl-end">{formatCount(tokens)}</span>
          </div>
        ))}
    </div>
  );
}

function buildAgentTracks(steps: Step[]): TimelineTrack[] {
  const agents = [...new Set(steps.map((step) => step.agent))];
  if (agents.length < 2) return [];
  return agents.map((agent) => [
    agent ?? "unnamed",
    findRuns(steps, (step) => step.agent === agent),
  ]);
}

/** Returns a track of the steps whose window contains a search match. */
function buildMatchTrack(trace: TracePayload, matchingTextIds: Set<number>): TimelineTrack {
  const matchPrefixSums = [0];
  trace.blocks.forEach((_, id) =>
    matchPrefixSums.push(
      matchPrefixSums[id] + Number(matchingTextIds.has(getBlock(trace, id).textId)),
    ),
  );
  const containsMatch = ({ runs }: Step) =>
    runs.some(
      (first, index) =>
        index % 2 === 0 && matchPrefixSums[first + runs[index + 1]] > matchPrefixSums[first],
    );
  return ["found", findRuns(trace.steps, containsMatch)];
}
