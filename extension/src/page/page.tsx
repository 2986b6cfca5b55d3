// A result as a page of parts: figures, tables, charts, controls and an inspector.
import { useState } from "preact/hooks";
import { Chart } from "../chart";
import { Inspector } from "../inspector/inspector";
import { formatCount } from "../model/format";
import type { Figure, PagePart } from "../model/payload";
import { type Column, StatsRow, Table, usePagination, useWidth } from "../components";
import { Controls } from "./controls";

interface Props {
  part: PagePart;
  jump?: { step: number };
  onJump(jump: { step: number }): void;
}

export function Page({ title, parts }: { title: string; parts: PagePart[] }) {
  const [jump, onJump] = useState<{ step: number }>();
  return (
    <div class="cl-page">
      {title && <b class="cl-title">{title}</b>}
      {parts.map((part, index) => (
        <PartView key={`${index} ${part.type}`} part={part} jump={jump} onJump={onJump} />
      ))}
    </div>
  );
}

function PartView({ part, jump, onJump }: Props) {
  switch (part.type) {
    case "heading":
      return <b class="cl-heading">{part.text}</b>;
    case "note":
      return <p class={part.tone ? `cl-note cl-${part.tone}` : undefined}>{part.text}</p>;
    case "code":
      return <CodePart {...part} />;
    case "stats":
      return <StatsRow items={part.items} />;
    case "table":
      return <TablePart part={part} onJump={onJump} />;
    case "chart":
      return <ChartPart {...part} />;
    case "controls":
      return <Controls controls={part.controls} />;
    case "inspector":
      return <Inspector key={part.recording.id} trace={part.recording} jump={jump} />;
    case "columns":
      return (
        <div class="cl-columns">
          {part.parts.map((child, index) => (
            <PartView key={index} part={child} jump={jump} onJump={onJump} />
          ))}
        </div>
      );
  }
}

function TablePart({ part, onJump }: Props & { part: { type: "table" } }) {
  const { rows, numeric, steps } = part;
  const [visibleRows, moreButton] = usePagination([...rows.keys()]);
  const columns = part.columns.map((title, column): Column<number> => ({
    title,
    kind: numeric[column] ? "number" : "wrap",
    cell: (row) => rows[row][column],
  }));
  const omittedNotice = part.more > 0 && <p class="cl-muted">and {formatCount(part.more)} more</p>;
  const selectRow = steps && ((row: number) => onJump({ step: steps[row] }));
  return (
    <Table
      label={part.columns.join(", ")}
      columns={columns}
      rows={visibleRows}
      footer={moreButton || omittedNotice}
      onSelect={selectRow}
    />
  );
}

function ChartPart({ label, figure }: { label: string; figure: Figure }) {
  const [ref, width] = useWidth<HTMLDivElement>();
  return (
    <div ref={ref} role="img" aria-label={label}>
      <div class="cl-caption">
        <b>{label}</b>
      </div>
      <Chart figure={figure} width={width} />
    </div>
  );
}

function CodePart({ label, text }: { label: string; text: string }) {
  const [copied, setCopied] = useState<string>();
  return (
    <div class="cl-detail">
      <div class="cl-toolbar">
        <b>{label}</b>
        {navigator.clipboard && (
          <button
            class="cl-end"
            aria-label={`Copy ${label}`}
            onClick={() => navigator.clipboard.writeText(text).then(() => setCopied(text))}
          >
            {copied === text ? "Copied" : "Copy"}
          </button>
        )}
      </div>
      <pre class="cl-text" tabIndex={0}>
        {text}
      </pre>
    </div>
  );
}
