// The selected window as a strip of blocks in reading order, below its attention curve.
import { useMemo, useState } from "preact/hooks";
import { useTheme } from "../context";
import {
  getDepth,
  isInTrough,
  getBlockLabel,
  type PositionedBlock,
  interpolateRisk,
  findRuns,
} from "../model/blocks";
import { formatCount, formatPercent, pluralize, toCssPercent } from "../model/format";
import type { Curve } from "../model/payload";
import { getKeyTargetIndex, Swatch, useWidth } from "../components";
import type { InspectorState } from "./state";

/** Blocks narrower than this are merged into one cell. */
const MIN_CELL_PIXELS = 2;

interface MapCell {
  largest: PositionedBlock;
  start: number;
  tokens: number;
  hasMatch: boolean;
  heat: number;
}

export function WindowMap({ view }: { view: InspectorState }) {
  const { blocks, selectedBlock: block, step, curve, matchingTextIds, heat } = view;
  const theme = useTheme().segments;
  const [ref, width] = useWidth<HTMLDivElement>();
  const cells = useMemo(() => buildCells(view, width), [blocks, width, matchingTextIds, heat]);
  const [pointer, setPointer] = useState<number>();
  if (!blocks.length) return <div ref={ref} />;

  const getPointerFraction = (event: MouseEvent) => {
    const box = (ref.current as HTMLElement).getBoundingClientRect();
    return (event.clientX - box.left) / box.width;
  };
  const findBlockAt = (fraction: number) =>
    blocks.find(({ start, tokens }) => start + tokens > fraction * step.tokens) ??
    blocks[blocks.length - 1];
  const onKeyDown = (event: KeyboardEvent) => {
    const next = getKeyTargetIndex(event, block?.index ?? -1, blocks.length);
    if (next !== undefined) view.selectBlock(blocks[next]);
  };
  const getPosition = ({ start, tokens }: MapCell | PositionedBlock) => ({
    left: toCssPercent(start, step.tokens),
    width: toCssPercent(tokens, step.tokens),
  });
  const hovered = pointer === undefined ? undefined : findBlockAt(pointer);
  return (
    <div ref={ref} class="cl-section">
      <div class="cl-caption">
        <b>In reading order</b>
        <span>{pluralize(blocks.length, "block")}</span>
        <span class="cl-hint" title={curve.source}>
          {heat
            ? "Red: how much the answer depended on each block"
            : `Attention curve: ${curve.measured ? "measured" : "not measured"} for this model`}
        </span>
      </div>
      <div class="cl-map">
        {heat ? (
          <div class="cl-heat">
            {cells.map(
              (cell) =>
                cell.heat > 0 && (
                  <i
                    key={cell.start}
                    style={{ ...getPosition(cell), height: toCssPercent(cell.heat) }}
                  />
                ),
            )}
          </div>
        ) : (
          <AttentionCurve view={view} width={width} />
        )}
        <div
          class="cl-strip"
          role="slider"
          tabIndex={0}
          aria-label="Block"
          aria-valuemin={0}
          aria-valuemax={blocks.length - 1}
          aria-valuenow={block?.index ?? 0}
          aria-valuetext={
            block ? `${getBlockLabel(block)}, ${formatCount(block.tokens)} tokens` : "none chosen"
          }
          onKeyDown={onKeyDown}
          onClick={(event) => view.selectBlock(findBlockAt(getPointerFraction(event)))}
          onMouseMove={(event) => setPointer(getPointerFraction(event))}
          onMouseLeave={() => setPointer(undefined)}
        >
          {cells.map((cell, index) => {
            const { color, ink: textColor } = theme[cell.largest.segment];
            const pixels = (cell.tokens / step.tokens) * width;
            const classes = [
              `cl-${cell.largest.segment}`,
              pixels > 5 && "cl-edged",
              matchingTextIds && !cell.hasMatch && "cl-faded",
            ];
            return (
              <div
                key={index}
                class={classes.filter(Boolean).join(" ")}
                style={{ ...getPosition(cell), backgroundColor: color, color: textColor }}
              >
                {pixels > 56 && (!matchingTextIds || cell.hasMatch) && (
                  <>
                    <span>{getBlockLabel(cell.largest)}</span>
                    <span>{formatCount(cell.largest.tokens)}</span>
                  </>
                )}
              </div>
            );
          })}
          {block && <i class="cl-selection" style={getPosition(block)} />}
        </div>
        {hovered && pointer !== undefined && (
          <div
            class="cl-tip"
            style={
              pointer > 0.5 ? { right: toCssPercent(1 - pointer) } : { left: toCssPercent(pointer) }
            }
          >
            <div>
              <Swatch segment={hovered.segment} />
              <b>{getBlockLabel(hovered)}</b>
              <span class="cl-end">
                {formatCount(hovered.tokens)} tokens, {formatPercent(hovered.tokens, step.tokens)}
              </span>
            </div>
          </div>
        )}
      </div>
    </div>
  );
}

function buildCells(
  { blocks, step, matchingTextIds, heat }: InspectorState,
  width: number,
): MapCell[] {
  const minTokens = (MIN_CELL_PIXELS * step.tokens) / (width || 700);
  const cells: MapCell[] = [];
  for (const block of blocks) {
    let cell = cells[cells.length - 1];
    if (!cell || cell.tokens >= minTokens || block.tokens >= minTokens) {
      cell = { largest: block, start: block.start, tokens: 0, hasMatch: false, heat: 0 };
      cells.push(cell);
    }
    if (block.tokens > cell.largest.tokens) cell.largest = block;
    cell.tokens += block.tokens;
    cell.hasMatch ||= matchingTextIds?.has(block.textId) ?? false;
    cell.heat = Math.max(cell.heat, heat?.[block.index] ?? 0);
  }
  return cells;
}

const DEPTHS = Array.from({ length: 101 }, (_, hundredth) => hundredth / 100);

/** Plots attention rather than risk, so the curve is lowest where the risk is highest. */
function buildCurvePoints(curve: Curve): string {
  const maxRisk = Math.max(0.3, ...curve.risks);
  return DEPTHS.map(
    (depth, x) => `${x},${(6 + (interpolateRisk(curve, depth) / maxRisk) * 52).toFixed(1)}`,
  ).join(" ");
}

function findTroughs(curve: Curve) {
  return findRuns(
    DEPTHS.slice(1),
    (depth) => interpolateRisk(curve, depth - 0.005) >= (curve.threshold ?? Infinity),
  );
}

function AttentionCurve({ view, width }: { view: InspectorState; width: number }) {
  const { blocks, step, curve, trace } = view;
  const points = buildCurvePoints(curve);
  const importantBlocks = blocks.filter((block) => block.textId in trace.matters);
  const xs = importantBlocks.map((block) => getDepth(block, step) * width);
  let occupiedUntil = -8;
  const pins = importantBlocks.map((block, index) => {
    const label = trace.matters[block.textId];
    const labelWidth = label.length * 7 + 10;
    const fitsRight = (xs[index + 1] ?? width) - xs[index] > labelWidth;
    const fitsLeft = !fitsRight && xs[index] - occupiedUntil > labelWidth;
    occupiedUntil = xs[index] + (fitsRight ? labelWidth : 0);
    return (
      <span
        key={block.index}
        class={isInTrough(block, step, curve) ? "cl-pin cl-over" : "cl-pin"}
        style={{ left: `${xs[index]}px` }}
      >
        {(fitsRight || fitsLeft) && (
          <span style={fitsRight ? { left: "6px" } : { right: "7px" }}>{label}</span>
        )}
      </span>
    );
  });
  return (
    <div class="cl-attention">
      {findTroughs(curve).map(([first, length]) => (
        <div key={first} class="cl-trough" style={{ left: `${first}%`, width: `${length}%` }}>
          {length * width > 12_000 && "most easily missed"}
        </div>
      ))}
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        <polygon points={`0,100 ${points} 100,100`} />
        <polyline points={points} stroke-dasharray={curve.measured ? undefined : "5 3"} />
      </svg>
      {pins}
    </div>
  );
}
