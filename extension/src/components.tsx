// Components and hooks shared by the inspector and the result pages.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useTheme } from "./context";
import { formatCount, toCssPercent } from "./model/format";
import type { Segments } from "./model/payload";

export function Swatch({ segment }: { segment: string }) {
  const { color } = useTheme().segments[segment];
  return <i class={`cl-swatch cl-${segment}`} style={{ backgroundColor: color }} />;
}

export function LevelBadge({ level }: { level: string }) {
  return (
    <span class="cl-level" style={{ "--tone": useTheme().levels[level].color }}>
      {level === "unknown" ? "level unknown" : level}
    </span>
  );
}

/** A stacked bar of `segments`, whose full width is `maxTokens`. */
export function SegmentStack({ segments, maxTokens }: { segments: Segments; maxTokens: number }) {
  const theme = useTheme().segments;
  return (
    <div class="cl-stack">
      {Object.entries(segments).map(([segment, tokens]) => (
        <i
          key={segment}
          class={`cl-${segment}`}
          title={`${theme[segment].label}: ${formatCount(tokens)} tokens`}
          style={{ width: toCssPercent(tokens, maxTokens), backgroundColor: theme[segment].color }}
        />
      ))}
    </div>
  );
}

export function StatsRow({ items }: { items: [label: string, value: ComponentChildren][] }) {
  return (
    <dl class="cl-stats">
      {items.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  /** "number" aligns right; "rest" fills the remaining width and is truncated to one line. */
  kind?: "number" | "rest" | "wrap";
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  /** Makes each row a button. */
  onSelect?(row: Row): void;
  isSelected?(row: Row): boolean;
  footer?: ComponentChildren;
}

export function Table<Row>({
  label,
  columns,
  rows,
  onSelect,
  isSelected,
  footer,
}: TableProps<Row>) {
  return (
    <div
      class="cl-table"
      role="group"
      aria-label={label}
      tabIndex={onSelect && rows.length ? undefined : 0}
    >
      <table>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} scope="col" class={kind && `cl-${kind}`}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody onKeyDown={moveBetweenRows}>
          {rows.map((row, index) => (
            <tr
              key={index}
              class={isSelected?.(row) ? "cl-chosen" : undefined}
              onClick={onSelect && (() => onSelect(row))}
            >
              {columns.map(({ title, kind, cell }, column) => (
                <td key={title} class={kind && `cl-${kind}`}>
                  {onSelect && column === 0 ? (
                    <button class="cl-row" tabIndex={index ? -1 : 0}>
                      {cell(row)}
                    </button>
                  ) : (
                    cell(row)
                  )}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {footer}
    </div>
  );
}

function moveBetweenRows(event: KeyboardEvent): void {
  if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
  const row = (event.target as HTMLElement).closest("tr");
  const next = event.key === "ArrowDown" ? row?.nextElementSibling : row?.previousElementSibling;
  next?.querySelector("button")?.focus();
  event.preventDefault();
}

/** Returns the visible rows, and a button that shows more. */
export function usePagination<Row>(rows: Row[], pageSize = 40): [Row[], ComponentChildren] {
  const [visibleCount, setVisibleCount] = useState(pageSize);
  const moreButton = rows.length > visibleCount && (
    <button class="cl-more" onClick={() => setVisibleCount(visibleCount * 4)}>
      Show more ({formatCount(rows.length - visibleCount)} left)
    </button>
  );
  return [rows.slice(0, visibleCount), moreButton];
}

export function useWidth<Node extends HTMLElement>() {
  const ref = useRef<Node>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const node = ref.current as Node;
    // A notebook hides off-screen cells, whose width is then 0. Retain the last width.
    const measureWidth = () => node.clientWidth && setWidth(node.clientWidth);
    const observer = new ResizeObserver(() => requestAnimationFrame(measureWidth));
    observer.observe(node);
    measureWidth();
    return () => observer.disconnect();
  }, []);
  return [ref, width] as const;
}

/** Prevents an element from shrinking at a constant width, which would shift the layout. */
export function useStableHeight<Node extends HTMLElement>() {
  const [ref, width] = useWidth<Node>();
  useLayoutEffect(() => void ref.current?.style.removeProperty("min-height"), [width]);
  useLayoutEffect(() => {
    const node = ref.current as Node;
    node.style.minHeight = `${node.offsetHeight}px`;
  });
  return ref;
}

/** Returns the index in [0, length) that a navigation key selects; undefined for other keys. */
export function getKeyTargetIndex(
  event: KeyboardEvent,
  index: number,
  length: number,
): number | undefined {
  const pageSize = Math.max(2, Math.round(length / 10));
  const targets: Record<string, number> = {
    ArrowLeft: index - 1,
    ArrowRight: index + 1,
    PageUp: index - pageSize,
    PageDown: index + pageSize,
    Home: 0,
    End: length - 1,
  };
  if (!(event.key in targets)) return undefined;
  event.preventDefault();
  event.stopPropagation();
  return Math.max(0, Math.min(length - 1, targets[event.key]));
}
