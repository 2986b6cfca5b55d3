// The step's reply, and the side calls made after it.
import { useTheme } from "../context";
import { getBlock } from "../model/blocks";
import { formatCount, formatDollars } from "../model/format";
import type { TracePayload, SideCall } from "../model/payload";
import { type Column, StatsRow, Table } from "../components";
import { BlockLabel, BlockText } from "./text";
import type { InspectorState } from "./state";

const SIDE_CALL_COLUMNS: Column<SideCall>[] = [
  { title: "Side call", cell: (call) => call.job },
  { title: "Model", kind: "rest", cell: (call) => call.model },
  { title: "Status", cell: (call) => call.status },
  { title: "In", kind: "number", cell: (call) => formatCount(call.tokens) },
  {
    title: "Out",
    kind: "number",
    cell: (call) => (call.output === undefined ? "" : formatCount(call.output)),
  },
  { title: "Cost", kind: "number", cell: (call) => formatDollars(call.cost) },
];

export function ReplyTab({ view: { trace, step } }: { view: InspectorState }) {
  const sideCalls = trace.sideCalls.filter(({ after }) => (after ?? 0) === step.number);
  const items: [string, string | undefined][] = [
    ["Status", useTheme().statuses[step.status] ?? "answered"],
    ["Output tokens", step.output === undefined ? undefined : formatCount(step.output)],
    ["Latency", step.latency === undefined ? undefined : `${step.latency.toFixed(2)} s`],
    ["Failed attempts", step.attempts?.toString()],
    ["Branches from", step.parent === undefined ? undefined : `step ${step.parent}`],
  ];
  return (
    <>
      <StatsRow items={items.filter(([, value]) => value !== undefined)} />
      {step.error !== undefined && <BlockText trace={trace} textId={step.error} />}
      <ReplyBlocks trace={trace} ids={step.reply ?? []} />
      {sideCalls.length > 0 && (
        <Table label="Side calls" columns={SIDE_CALL_COLUMNS} rows={sideCalls} />
      )}
      {sideCalls.slice(0, 5).map(({ job, reply }, index) => (
        <ReplyBlocks key={index} trace={trace} ids={reply ?? []} job={job} />
      ))}
    </>
  );
}

function ReplyBlocks({ trace, ids, job }: { trace: TracePayload; ids: number[]; job?: string }) {
  const blocks = ids.map((id) => getBlock(trace, id));
  return (
    <>
      {blocks.map((block, index) => (
        <div key={index} class="cl-detail">
          <div class="cl-toolbar">
            <b>
              <BlockLabel block={block} />
            </b>
            <span class="cl-muted">
              {job && `from the ${job} call · `}
              {formatCount(block.tokens)} tokens
            </span>
          </div>
          <BlockText trace={trace} textId={block.textId} />
        </div>
      ))}
    </>
  );
}
