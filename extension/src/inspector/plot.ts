// The timeline as a plotly figure: stacked segments by step, level bands and marks.
import { sumSegments } from "../model/blocks";
import type { Figure, Theme, TracePayload, Step } from "../model/payload";

/** With more steps, bars are too thin to distinguish and slow to draw. */
const MAX_BARS = 80;
/** The minimum x range, which limits the bar width of a short trace. */
const MIN_STEP_SLOTS = 8;
const COMPACTION_COLOR = "#8a63d2";
export const MARGIN = { r: 8, t: 6, b: 20 };

export interface Mark {
  label: string;
  glyph: string;
  symbol: string;
  color: string;
  steps: number[];
}

export function getFullRange({ steps }: TracePayload): [number, number] {
  return [-0.5, Math.max(steps.length, MIN_STEP_SLOTS) - 0.5];
}

export function collectMarks({ steps, sideCalls }: TracePayload): Mark[] {
  const findSteps = (predicate: (step: Step) => unknown) =>
    steps.flatMap((step, index) => (predicate(step) ? [index] : []));
  const sideCallSteps = new Set(sideCalls.map(({ after }) => after ?? 0));
  const hasFailed = (step: Step) => step.status !== "ok" && step.status !== "unanswered";
  const hasLostFact = (step: Step) => step.facts?.some((fact) => fact.block === undefined);
  return [
    {
      label: "cut",
      glyph: "▼",
      symbol: "triangle-down",
      color: COMPACTION_COLOR,
      steps: findSteps((step) => step.cut),
    },
    {
      label: "fact lost",
      glyph: "●",
      symbol: "circle",
      color: "#e5484d",
      steps: findSteps(hasLostFact),
    },
    { label: "failed", glyph: "✕", symbol: "x", color: "#e5484d", steps: findSteps(hasFailed) },
    {
      label: "side call",
      glyph: "◆",
      symbol: "diamond",
      color: "#8b8d98",
      steps: findSteps((step) => sideCallSteps.has(step.number ?? -1)),
    },
  ].filter((mark) => mark.steps.length);
}

export function buildTimelineFigure(trace: TracePayload, theme: Theme, leftMargin: number): Figure {
  const { steps } = trace;
  const yMax = computeYMax(steps);
  const segmentNames = Object.keys(theme.segments).filter((name) =>
    steps.some((step) => step.segments[name]),
  );
  const layers = segmentNames.map((name) =>
    buildSegmentLayer(steps, name, theme.segments[name].color),
  );
  const stride = Math.max(1, roundTickInterval(steps.length / 10));
  const ticks = steps.map((_, index) => index).filter((index) => index % stride === 0);
  const renumbered = steps.some((step, index) => step.number !== index);
  const grid = { fixedrange: true, automargin: false };
  return {
    data: [...layers, ...buildPreCompactionBars(steps), ...buildMarkers(trace, yMax)].map(
      (trace) => ({
        ...trace,
        hoverinfo: "skip",
      }),
    ),
    layout: {
      height: 168,
      margin: { ...MARGIN, l: leftMargin },
      barmode: "stack",
      bargap: 0.22,
      showlegend: false,
      hovermode: false,
      dragmode: steps.length > MAX_BARS ? "zoom" : false,
      uirevision: trace.id,
      xaxis: {
        range: getFullRange(trace),
        showgrid: false,
        automargin: false,
        tickformat: "d",
        ...((renumbered || steps.length <= MAX_BARS) && {
          tickvals: ticks,
          ticktext: ticks.map((index) => String(steps[index].number ?? index)),
        }),
      },
      yaxis: { ...grid, range: [0, yMax], tickformat: "~s", nticks: 5, ticksuffix: " " },
      shapes: buildLevelBands(trace, theme, yMax),
    },
  };
}

function roundTickInterval(interval: number): number {
  const power = 10 ** Math.floor(Math.log10(interval));
  return ([1, 2, 5].find((factor) => factor * power * 2 > interval) ?? 10) * power;
}

/** Returns the y-axis maximum. It includes budgets under 2.5 times the peak. */
function computeYMax(steps: Step[]): number {
  const peakTokens = steps.reduce((maximum, step) => Math.max(maximum, step.tokens), 1);
  const budgets = steps
    .map((step) => step.budget ?? 0)
    .filter((budget) => budget < peakTokens * 2.5);
  return budgets.reduce((maximum, budget) => Math.max(maximum, budget), peakTokens) * 1.12;
}

function buildSegmentLayer(steps: Step[], segment: string, color: string): object {
  const y = steps.map((step) => step.segments[segment] ?? 0);
  if (steps.length <= MAX_BARS)
    return { type: "bar", name: segment, y, marker: { color, line: { width: 0 } } };
  return {
    type: "scatter",
    name: segment,
    x0: -0.5,
    y: [...y, y[y.length - 1]],
    stackgroup: "segments",
    mode: "none",
    line: { shape: "hv" },
    fillcolor: color,
  };
}

/** Returns bars that show the size of each compacted window before its compaction. */
function buildPreCompactionBars(steps: Step[]): object[] {
  const y = steps.map(({ cut, before, tokens }) =>
    cut && before ? Math.max(0, sumSegments(before) - tokens) : null,
  );
  const marker = { color: "rgba(138,99,210,.14)", line: { color: COMPACTION_COLOR, width: 1 } };
  return steps.length <= MAX_BARS ? [{ type: "bar", name: "before the cut", y, marker }] : [];
}

function buildMarkers(trace: TracePayload, yMax: number): object[] {
  const markerCounts = new Map<number, number>();
  const getMarkerY = (index: number) => {
    markerCounts.set(index, (markerCounts.get(index) ?? 0) + 1);
    return trace.steps[index].tokens + yMax * (0.075 * (markerCounts.get(index) as number) - 0.02);
  };
  return collectMarks(trace).map(({ label, symbol, color, steps }) => ({
    type: "scatter",
    name: label,
    mode: "markers",
    cliponaxis: false,
    x: steps,
    y: steps.map(getMarkerY),
    marker: { symbol, color, size: steps.length > MAX_BARS ? 5 : 9 },
  }));
}

function buildLevelBands(trace: TracePayload, theme: Theme, yMax: number): object[] {
  const { steps } = trace;
  const levels = Object.values(theme.levels).filter(({ from }) => from);
  const starts = steps.flatMap((step, index) =>
    index && step.budget === steps[index - 1].budget ? [] : [index],
  );
  // Alternating agents with different budgets would produce one band per step.
  if (starts.length > MAX_BARS) return [];
  return starts.flatMap((start, run) => {
    const { budget } = steps[start];
    if (!budget || budget * 0.7 > yMax) return [];
    const xRange = {
      x0: start - 0.5,
      x1: run + 1 < starts.length ? starts[run + 1] - 0.5 : getFullRange(trace)[1],
    };
    const rectangles = levels.map(({ from, color }, levelIndex) => ({
      ...xRange,
      type: "rect",
      layer: "below",
      y0: (budget * (from as number)) / 100,
      y1: (budget * (levels[levelIndex + 1]?.from ?? 100)) / 100,
      fillcolor: color,
      opacity: 0.2,
      line: { width: 0 },
    }));
    const line = { color: theme.levels.overflow.color, width: 1, dash: "dot" };
    const label =
      run === 0 ? { text: " budget", textposition: "start", yanchor: "bottom", padding: 1 } : {};
    return [...rectangles, { ...xRange, type: "line", y0: budget, y1: budget, line, label }];
  });
}
