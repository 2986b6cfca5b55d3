// The table of a window's blocks, and the text of the selected block.
import { useMemo, useState } from "preact/hooks";
import { useTheme, usePayload } from "../context";
import {
  getBlock,
  getDepth,
  isInTrough,
  getBlockLabel,
  type PositionedBlock,
  UNSEEN_ID,
} from "../model/blocks";
import { formatCount, formatPercent, pluralize, toCssPercent } from "../model/format";
import { type Column, Table, usePagination } from "../components";
import { BlockEditor } from "./debugger";
import { BlockLabel, BlockText, usePreviewColumn } from "./text";
import type { InspectorState } from "./state";

export function BlocksTab({ view }: { view: InspectorState }) {
  const { trace, blocks, step, query, matchingTextIds, heat } = view;
  const [inOrder, setInOrder] = useState(usePayload().debugging !== undefined);
  const rows = useMemo(() => {
    const needle = query.toLowerCase();
    const matching = blocks.filter(
      (block) =>
        !query ||
        matchingTextIds?.has(block.textId) ||
        getBlockLabel(block).toLowerCase().includes(needle),
    );
    const getWeight = (block: PositionedBlock) => (heat ? (heat[block.index] ?? -1) : block.tokens);
    return inOrder ? matching : matching.sort((a, block) => getWeight(block) - getWeight(a));
  }, [blocks, query, matchingTextIds, heat, inOrder]);
  const [visibleRows, moreButton] = usePagination(rows);
  const block = view.selectedBlock ?? rows[0];
  const largest = rows.reduce((maximum, row) => Math.max(maximum, row.tokens), 0);
  const columns: Column<PositionedBlock>[] = [
    { title: "Block", cell: (row) => <BlockLabel block={row} /> },
    ...usePreviewColumn(trace, visibleRows, (row) => row.textId),
    {
      title: "Tokens",
      kind: "number",
      cell: (row) => <AmountBar value={row.tokens} maximum={largest} />,
    },
    heat
      ? {
          title: "Influence",
          kind: "number",
          cell: (row) =>
            heat[row.index] === null ? "untested" : formatPercent(heat[row.index] ?? 0),
        }
      : { title: "Share", kind: "number", cell: (row) => formatPercent(row.tokens, step.tokens) },
  ];
  return (
    <div class="cl-split">
      <div>
        <div class="cl-toolbar">
          <span class="cl-choice">
            <button aria-pressed={!inOrder} onClick={() => setInOrder(false)}>
              {heat ? "Most influence" : "Largest first"}
            </button>
            <button aria-pressed={inOrder} onClick={() => setInOrder(true)}>
              In order
            </button>
          </span>
          <span class="cl-muted" role="status">
            {query && `${pluralize(rows.length, "block")} found`}
            {query && !rows.length && matchingTextIds?.size
              ? " here; the timeline shows the steps that have it"
              : ""}
          </span>
        </div>
        <Table
          label="Blocks"
          columns={columns}
          rows={visibleRows}
          footer={moreButton}
          onSelect={view.selectBlock}
          isSelected={(row) => row === block}
        />
      </div>
      {block && <BlockDetail view={view} block={block} />}
    </div>
  );
}

export function AmountBar({ value, maximum }: { value: number; maximum: number }) {
  return (
    <span class="cl-amount">
      {formatCount(value)}
      <span>
        <i style={{ width: toCssPercent(value, maximum) }} />
      </span>
    </span>
  );
}

function BlockDetail({ view, block }: { view: InspectorState; block: PositionedBlock }) {
  const { trace, step, curve, stepIndex } = view;
  const { debugging } = usePayload();
  const change = trace.steps
    .slice(0, stepIndex + 1)
    .flatMap(({ changes }) => changes ?? [])
    .find(
      ({ after, reason }) =>
        reason && after !== undefined && getBlock(trace, after).textId === block.textId,
    );
  const details = [
    `block ${block.index}`,
    useTheme().segments[block.segment].label.toLowerCase(),
    `${formatCount(block.tokens)} tokens`,
    `${formatPercent(getDepth(block, step))} of the way in`,
  ];
  const text = <BlockText trace={trace} textId={block.textId} query={view.query} />;
  return (
    <div class="cl-detail">
      <div class="cl-toolbar">
        <b>
          <BlockLabel block={block} />
        </b>
        <span class="cl-muted">{details.join(" · ")}</span>
        {block.textId in trace.matters && <span class="cl-tag">{trace.matters[block.textId]}</span>}
        {block.textId in trace.matters && isInTrough(block, step, curve) && (
          <span class="cl-tag cl-warn">in the trough</span>
        )}
        {change && (
          <span class="cl-tag">
            {change.action} by {change.reason}
          </span>
        )}
      </div>
      {block.id === UNSEEN_ID ? (
        <p class="cl-muted cl-placeholder">
          The provider billed these tokens, but the request or log does not show them: a hidden
          prompt, replayed reasoning, or instructions and tools that the log leaves out.
        </p>
      ) : debugging?.state === "paused" && stepIndex === trace.steps.length - 1 ? (
        <BlockEditor key={`${block.index} ${block.textId}`} view={view} block={block}>
          {text}
        </BlockEditor>
      ) : (
        text
      )}
    </div>
  );
}
