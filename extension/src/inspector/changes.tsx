// The edits that settings made to this step, or its differences from any other step.
import { useEffect, useMemo, useState } from "preact/hooks";
import { getBlock, sumSegments, sumTokens } from "../model/blocks";
import { compareSteps, subtractBlocks } from "../model/compare";
import { formatCount, pluralize, formatSigned, getStepLabel } from "../model/format";
import type { Change, TracePayload, Segments } from "../model/payload";
import { type Column, SegmentStack, Table, usePagination } from "../components";
import { BlockLabel, WordDiff } from "./text";
import type { InspectorState } from "./state";

const getTokenDelta = (change: Change) => change.tokensAfter - change.tokensBefore;

export function ChangesTab({ view }: { view: InspectorState }) {
  const { trace, step, stepIndex } = view;
  const [selectedBase, setBase] = useState<number>();
  const [selectedChange, selectChange] = useState<Change>();
  useEffect(() => void (step.cut && setBase(undefined)), [stepIndex]);
  const parent = trace.steps.findIndex(
    ({ number }) => number !== undefined && number === step.parent,
  );
  const base =
    selectedBase ??
    (step.changes || stepIndex === 0 ? undefined : parent < 0 ? stepIndex - 1 : parent);
  const changes = useMemo(() => {
    const unsorted =
      base === undefined ? (step.changes ?? []) : compareSteps(trace, base, stepIndex);
    return [...unsorted].sort(
      (a, b) =>
        Number(a.before === undefined) - Number(b.before === undefined) ||
        Math.abs(getTokenDelta(b)) - Math.abs(getTokenDelta(a)),
    );
  }, [trace, stepIndex, base]);
  const [visibleRows, moreButton] = usePagination(changes);
  const change = selectedChange && changes.includes(selectedChange) ? selectedChange : changes[0];
  const getChangedBlock = (row: Change) => getBlock(trace, (row.before ?? row.after) as number);
  const getTextId = (id?: number) => (id === undefined ? undefined : getBlock(trace, id).textId);
  const columns: Column<Change>[] = [
    { title: "Block", cell: (row) => <BlockLabel block={getChangedBlock(row)} /> },
    {
      title: "Change",
      cell: (row) => <span class={`cl-action cl-${row.action}`}>{row.action}</span>,
    },
    {
      title: "Reason",
      kind: "rest",
      cell: (row) =>
        row.reason && (
          <>
            <code>{row.reason}</code> {row.note}
          </>
        ),
    },
    {
      title: "Tokens",
      kind: "number",
      cell: (row) => `${formatCount(row.tokensBefore)} → ${formatCount(row.tokensAfter)}`,
    },
  ];
  const before = base === undefined ? step.before : trace.steps[base].segments;
  return (
    <>
      <div class="cl-toolbar">
        <ChangeSummary changes={changes} view={view} />
        {trace.steps.length > 1 && step.name === undefined && (
          <label class="cl-end cl-muted">
            Compare with step{" "}
            <input
              type="number"
              min={0}
              max={trace.steps.length - 1}
              value={base ?? ""}
              onInput={({ currentTarget: input }) =>
                setBase(input.value && input.validity.valid ? +input.value : undefined)
              }
            />
          </label>
        )}
      </div>
      {before && (
        <BeforeAfterBars
          label={base === undefined ? "Before" : getStepLabel(trace.steps[base])}
          before={before}
          view={view}
        />
      )}
      {change && (
        <div class="cl-split">
          <Table
            label="Changes"
            columns={columns}
            rows={visibleRows}
            footer={moreButton}
            onSelect={selectChange}
            isSelected={(row) => row === change}
          />
          <div class="cl-detail">
            <div class="cl-toolbar">
              <b>
                <BlockLabel block={getChangedBlock(change)} />
              </b>
              <span class="cl-muted">
                {change.action}
                {change.reason && ` by ${change.reason}`} · {formatSigned(getTokenDelta(change))}{" "}
                tokens
                {change.note && ` · ${change.note}`}
              </span>
            </div>
            <WordDiff
              isReworded={change.action === "summarised"}
              trace={trace}
              before={getTextId(change.before)}
              after={getTextId(change.after ?? findSummaryBlock(change, changes, trace))}
            />
          </div>
        </div>
      )}
    </>
  );
}

/** Returns the id of the summary that replaced the changed block, if it is unambiguous. */
function findSummaryBlock(
  { action, reason }: Change,
  changes: Change[],
  trace: TracePayload,
): number | undefined {
  const summaries = changes.filter(
    (other) =>
      other.after !== undefined &&
      other.reason === reason &&
      (other.before === undefined || getBlock(trace, other.after).segment === "memory"),
  );
  return action === "summarised" && summaries.length === 1 ? summaries[0].after : undefined;
}

function ChangeSummary({ changes, view }: { changes: Change[]; view: InspectorState }) {
  if (!changes.length) return <span class="cl-muted">Nothing was added or cut.</span>;
  const addedBlocks = changes.flatMap(({ after }) =>
    after === undefined ? [] : [getBlock(view.trace, after)],
  );
  const retainedCount = subtractBlocks(view.blocks, addedBlocks).length;
  const actions = [...new Set(changes.map(({ action }) => action))];
  const netTokens = sumTokens(changes.map((change) => ({ tokens: getTokenDelta(change) })));
  return (
    <>
      <b>
        {netTokens < 0
          ? `${pluralize(-netTokens, "token")} saved`
          : `${pluralize(netTokens, "token")} added`}
      </b>
      {retainedCount > 0 && <span class="cl-action">{formatCount(retainedCount)} kept</span>}
      {actions.map((action) => (
        <span key={action} class={`cl-action cl-${action}`}>
          {formatCount(changes.filter((change) => change.action === action).length)} {action}
        </span>
      ))}
    </>
  );
}

function BeforeAfterBars({
  label,
  before,
  view: { step },
}: {
  label: string;
  before: Segments;
  view: InspectorState;
}) {
  const maxTokens = Math.max(sumSegments(before), step.tokens);
  return (
    <div class="cl-pair">
      <span>{label}</span>
      <SegmentStack segments={before} maxTokens={maxTokens} />
      <b>{formatCount(sumSegments(before))}</b>
      <span>{label === "Before" ? "After" : getStepLabel(step)}</span>
      <SegmentStack segments={step.segments} maxTokens={maxTokens} />
      <b>{formatCount(step.tokens)}</b>
    </div>
  );
}
