// Token use by tool, the step's cost and cache use, and the trace's costliest blocks.
import { getBlock, type ToolUse, summarizeToolUse } from "../model/blocks";
import { formatCount, formatDollars, formatPercent } from "../model/format";
import type { TracePayload } from "../model/payload";
import { type Column, StatsRow, Table, usePagination } from "../components";
import { AmountBar } from "./blocks";
import { BlockLabel, usePreviewColumn } from "./text";
import type { InspectorState } from "./state";

type CarriedBlockRow = TracePayload["carried"][number];

export function ToolsTab({ view: { blocks, step, search } }: { view: InspectorState }) {
  const uses = summarizeToolUse(blocks);
  const [visibleRows, moreButton] = usePagination(uses);
  if (!uses.length) return <p class="cl-muted cl-placeholder">This window has no tools.</p>;
  const columns: Column<ToolUse>[] = [
    { title: "Tool", cell: (use) => use.tool },
    {
      title: "Calls",
      kind: "number",
      cell: (use) => (use.calls ? formatCount(use.calls) : <span class="cl-muted">none</span>),
    },
    { title: "Schema", kind: "number", cell: (use) => formatCount(use.schema) },
    { title: "Arguments", kind: "number", cell: (use) => formatCount(use.arguments) },
    { title: "Results", kind: "number", cell: (use) => formatCount(use.results) },
    {
      title: "Tokens",
      kind: "number",
      cell: (use) => <AmountBar value={use.tokens} maximum={uses[0].tokens} />,
    },
    { title: "Share", kind: "number", cell: (use) => formatPercent(use.tokens, step.tokens) },
  ];
  return (
    <Table
      label="Tokens by tool"
      columns={columns}
      rows={visibleRows}
      footer={moreButton}
      onSelect={(use) => search(use.tool)}
    />
  );
}

export function CostTab({ view }: { view: InspectorState }) {
  const { trace, step } = view;
  const { cache, cached } = step;
  const rows = trace.carried;
  const columns: Column<CarriedBlockRow>[] = [
    {
      title: "Costliest blocks of the trace",
      cell: ([id]) => <BlockLabel block={getBlock(trace, id)} />,
    },
    ...usePreviewColumn(trace, rows, ([id]) => getBlock(trace, id).textId),
    { title: "Times sent", kind: "number", cell: ([, steps]) => formatCount(steps) },
    { title: "Tokens carried", kind: "number", cell: ([, , tokens]) => formatCount(tokens) },
    { title: "Cost", kind: "number", cell: ([, , , cost]) => formatDollars(cost) },
  ];
  const formatWithPercent = (tokens: number) =>
    `${formatCount(tokens)} (${formatPercent(tokens, step.tokens)})`;
  return (
    <>
      <StatsRow
        items={[
          ["This step", formatDollars(step.cost, step.unbilled)],
          ["Whole trace", formatDollars(trace.cost, trace.unbilled)],
          ["Unchanged prefix", cache ? formatWithPercent(cache.prefix) : "unknown"],
          ["Read from cache", cached === undefined ? "not reported" : formatWithPercent(cached)],
        ]}
      />
      {cache?.broke && (
        <p class="cl-note cl-warn">
          The cache was missed here: {cache.broke}.
          {cache.loss ? ` That cost ${formatDollars(cache.loss)}.` : ""}
        </p>
      )}
      {rows.length > 0 && <Table label="Carried cost" columns={columns} rows={rows} />}
    </>
  );
}
