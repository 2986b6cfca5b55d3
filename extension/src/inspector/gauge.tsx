// The window's budget utilization, its segments, and alerts about the step.
import { useTheme } from "../context";
import { isInTrough, summarizeToolUse, sumTokens } from "../model/blocks";
import {
  formatCount,
  formatUtilization,
  formatDollars,
  formatPercent,
  pluralize,
  formatCompact,
  formatSigned,
  toCssPercent,
  formatStepTokens,
} from "../model/format";
import type { Step } from "../model/payload";
import { LevelBadge, SegmentStack, Swatch, useStableHeight } from "../components";
import type { InspectorState } from "./state";

export function Gauge({ view }: { view: InspectorState }) {
  const { step } = view;
  const { budget, tokens } = step;
  const ref = useStableHeight<HTMLDivElement>();
  const status = useTheme().statuses[step.status];
  return (
    <div ref={ref} class="cl-gauge">
      <div class="cl-reading">
        <span class="cl-big">
          {budget ? formatUtilization(tokens, budget) : formatStepTokens(step)}
          <small> {budget ? "full" : "tokens"}</small>
        </span>
        <div>
          <div class="cl-line">
            <LevelBadge level={step.level} />
            {budget ? (
              <span>
                <b>{formatStepTokens(step)}</b> of {formatCount(budget)} tokens
              </span>
            ) : (
              <span>
                Set <code>budget</code> or <code>context_window</code> to see how full it is.
              </span>
            )}
            {step.estimated && (
              <span
                class="cl-tag"
                title="The provider reported no count, and this model's own rules are not known."
              >
                estimate
              </span>
            )}
            {status && (
              <span class={step.status === "unanswered" ? "cl-tag" : "cl-tag cl-bad"}>
                {status}
              </span>
            )}
          </div>
          <LargestSegment view={view} />
        </div>
        <Alerts view={view} />
      </div>
      <UtilizationBar step={step} />
      <Legend view={view} />
    </div>
  );
}

function LargestSegment({ view: { step, blocks } }: { view: InspectorState }) {
  const theme = useTheme().segments;
  const [largest] = Object.entries(step.segments).sort((a, b) => b[1] - a[1]);
  if (!largest) return <div class="cl-muted">The window is empty.</div>;
  const [segment, tokens] = largest;
  const uses = summarizeToolUse(blocks.filter((block) => block.segment === segment));
  return (
    <div class="cl-muted">
      {formatPercent(tokens, step.tokens)} of it is <b>{theme[segment].label.toLowerCase()}</b>
      {uses.length > 0 && segment !== "tools" && (
        <>
          , {uses.length > 1 ? "led by" : "from"} <b>{uses[0].tool}</b>
        </>
      )}
      {segment === "tools" && ` (${pluralize(uses.length, "tool")})`}
    </div>
  );
}

function UtilizationBar({ step }: { step: Step }) {
  const { budget, tokens, effective } = step;
  const maxTokens = Math.max(budget ?? 0, tokens);
  const levels = Object.entries(useTheme().levels).filter(([, { from }]) => from);
  const showsEffectiveLength = effective !== undefined && effective <= maxTokens;
  return (
    <div
      class="cl-bar"
      role="img"
      aria-label={`${formatStepTokens(step)} tokens, level ${step.level}`}
    >
      <div class="cl-track">
        <SegmentStack segments={step.segments} maxTokens={maxTokens} />
        {showsEffectiveLength && (
          <i class="cl-limit cl-dashed" style={{ left: toCssPercent(effective, maxTokens) }} />
        )}
        {budget !== undefined && tokens > budget && (
          <i class="cl-limit" style={{ left: toCssPercent(budget, maxTokens) }} />
        )}
      </div>
      {budget !== undefined && (
        <div class="cl-scale" style={{ width: toCssPercent(budget, maxTokens) }}>
          {levels.map(([level, { from, color }], index) => (
            <span
              key={level}
              title={`${level} from ${from}%`}
              style={{
                left: `${from}%`,
                right: `${100 - (levels[index + 1]?.[1].from ?? 100)}%`,
                "--tone": color,
              }}
            >
              <em>{level}</em>
              <small>{from}%</small>
            </span>
          ))}
        </div>
      )}
      {showsEffectiveLength && (
        <span
          class={effective > maxTokens / 2 ? "cl-effective cl-leftward" : "cl-effective"}
          style={{ left: toCssPercent(effective, maxTokens) }}
          title="The longest input at which this model kept its accuracy in a published benchmark."
        >
          effective length {formatCompact(effective)}
        </span>
      )}
    </div>
  );
}

/** Lists every segment of the trace, so that the layout is the same at every step. */
function Legend({ view: { trace, step } }: { view: InspectorState }) {
  const theme = useTheme().segments;
  const { steps } = trace;
  const segmentNames = Object.keys(theme).filter((name) =>
    steps.some(({ segments }) => segments[name]),
  );
  const hasLimits = steps.some(({ allowed }) => allowed);
  return (
    <ul class="cl-legend">
      {segmentNames.map((segment) => {
        const [tokens, allowed] = [step.segments[segment] ?? 0, step.allowed?.[segment]];
        return (
          <li key={segment} class={tokens ? undefined : "cl-muted"}>
            <Swatch segment={segment} />
            {theme[segment].label} <b>{formatCount(tokens)}</b>
            {allowed !== undefined && (
              <span class={tokens > allowed ? "cl-over" : "cl-muted"} title="Tokens allowed">
                {tokens > allowed ? " over" : " /"} {formatCount(allowed)}
              </span>
            )}
          </li>
        );
      })}
      {hasLimits && <li class="cl-muted cl-end">used / allowed</li>}
    </ul>
  );
}

function Alerts({ view }: { view: InspectorState }) {
  const { step, blocks, trace, curve } = view;
  const changes = step.changes?.filter(({ reason }) => reason) ?? [];
  const tokenDelta = sumTokens(
    changes.map((change) => ({ tokens: change.tokensAfter - change.tokensBefore })),
  );
  const lostCount = step.facts?.filter((fact) => fact.block === undefined).length ?? 0;
  const factTextIds = new Set(step.facts?.map((fact) => fact.block));
  const atRiskCount = blocks.filter(
    (block) =>
      (block.textId in trace.matters || factTextIds.has(block.textId)) &&
      isInTrough(block, step, curve),
  ).length;
  const { broke: missCause, loss: missCost } = step.cache ?? {};
  const alerts: [isVisible: unknown, tab: string, text: string, tone: string][] = [
    [step.cut, "changes", `▼ Cut here: ${formatSigned(tokenDelta)} tokens`, ""],
    [lostCount, "attention", `${pluralize(lostCount, "needed fact")} lost`, "cl-bad"],
    [atRiskCount, "attention", `${pluralize(atRiskCount, "key block")} in the trough`, "cl-warn"],
    [
      missCause && (missCost || step.cost === undefined),
      "cost",
      `Cache missed${missCost ? `: ${formatDollars(missCost)}` : ""}`,
      "cl-warn",
    ],
  ];
  return (
    <div class="cl-findings">
      {alerts
        .filter(([isVisible]) => isVisible)
        .map(([, tab, text, tone]) => (
          <button key={text} class={tone} onClick={() => view.selectTab(tab)}>
            {text}
          </button>
        ))}
    </div>
  );
}
