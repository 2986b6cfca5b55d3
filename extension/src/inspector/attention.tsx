// The important blocks and needed facts of a step, with their attention risk.
import { useHasText, useTexts } from "../context";
import { getDepth, isInTrough, type PositionedBlock, interpolateRisk } from "../model/blocks";
import { formatCount, formatPercent } from "../model/format";
import { type Column, Table, usePagination } from "../components";
import { BlockLabel, usePreviewColumn } from "./text";
import type { InspectorState } from "./state";

interface AttentionRow {
  reason: string;
  textId: number;
  block?: PositionedBlock;
}

export function AttentionTab({ view }: { view: InspectorState }) {
  const { trace, blocks, step, curve } = view;
  const getStateIndex = ({ block }: AttentionRow) =>
    !block ? 0 : isInTrough(block, step, curve) ? 1 : 2;
  const rows = buildRows(view).sort((a, b) => getStateIndex(a) - getStateIndex(b));
  const [visibleRows, moreButton] = usePagination(rows);
  const lostTexts = useTexts(
    trace,
    visibleRows.filter((row) => !row.block).map((row) => row.textId),
    null,
  );
  const tags = [
    ["lost", "cl-tag cl-bad"],
    ["in the trough", "cl-tag cl-warn"],
    ["in view", "cl-muted"],
  ];
  const columns: Column<AttentionRow>[] = [
    { title: "What matters", cell: (row) => row.reason },
    {
      title: "State",
      cell: (row) => <span class={tags[getStateIndex(row)][1]}>{tags[getStateIndex(row)][0]}</span>,
    },
    ...usePreviewColumn(trace, visibleRows, (row) => row.textId),
    { title: "In", cell: ({ block }) => block && <BlockLabel block={block} /> },
    {
      title: "Depth",
      kind: "number",
      cell: ({ block }) => block && formatPercent(getDepth(block, step)),
    },
    {
      title: "Risk",
      kind: "number",
      cell: ({ block }) => block && interpolateRisk(curve, getDepth(block, step)).toFixed(2),
    },
  ];
  const hasText = useHasText(trace);
  // Searching for a lost fact marks the steps that contained it on the timeline.
  const selectRow = (row: AttentionRow) =>
    row.block ? view.selectBlock(row.block) : hasText && view.search(lostTexts[row.textId] ?? "");
  return (
    <>
      <p class="cl-note">
        {curve.source
          .split("`")
          .map((fragment, index) => (index % 2 ? <code key={index}>{fragment}</code> : fragment))}
        {curve.threshold === undefined && " At this length the curve has no trough."}
        {step.effective !== undefined &&
          ` This model's published effective length is ${formatCount(step.effective)} tokens.`}
      </p>
      {rows.length > 0 && blocks.length > 0 ? (
        <Table
          label="What matters"
          columns={columns}
          rows={visibleRows}
          footer={moreButton}
          onSelect={selectRow}
        />
      ) : (
        <p class="cl-muted cl-placeholder">
          This window has no task, constraint, pinned text or needed fact.
        </p>
      )}
    </>
  );
}

function buildRows({ trace, blocks, step }: InspectorState): AttentionRow[] {
  const blocksByTextId = new Map(blocks.map((block) => [block.textId, block]));
  const distinctFacts = (step.facts ?? []).filter(
    ({ kind, block }) => kind !== "constraint" || !((block ?? -1) in trace.matters),
  );
  const facts = distinctFacts.map(({ kind, value, block }) => ({
    reason: { value: "needed value", expected: "expected text" }[kind] ?? kind,
    textId: value,
    block: blocksByTextId.get(block ?? NaN),
  }));
  const importantBlocks = blocks.filter(({ textId }) => textId in trace.matters);
  return [
    ...importantBlocks.map((block) => ({
      reason: trace.matters[block.textId],
      textId: block.textId,
      block,
    })),
    ...facts,
  ];
}
