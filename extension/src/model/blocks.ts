// The blocks of one step, rebuilt from the trace payload without a kernel request.
import type { Curve, TracePayload, Segments, Step } from "./payload";

export interface Block {
  id: number;
  /** The id of the first block with the same text. */
  textId: number;
  segment: string;
  role: string;
  kind: string;
  tool: string | null;
  tokens: number;
}

export interface PositionedBlock extends Block {
  /** Its index in `window.blocks`. */
  index: number;
  /** The number of tokens that precede it. */
  start: number;
}

export const UNSEEN_ID = -1;

export function getBlock(trace: TracePayload, id: number): Block {
  const [segment, role, kind, tool, tokens, textId = id] = trace.blocks[id];
  return { id, textId, segment, role, kind, tool, tokens };
}

export function expandRuns(runs: number[]): number[] {
  const ids: number[] = [];
  for (let run = 0; run < runs.length; run += 2) {
    for (let offset = 0; offset < runs[run + 1]; offset++) ids.push(runs[run] + offset);
  }
  return ids;
}

/** Returns the ranges of consecutive items that satisfy `predicate`. */
export function findRuns<Item>(items: Item[], predicate: (item: Item) => boolean) {
  const runs: [first: number, length: number][] = [];
  items.forEach((item, index) => {
    if (!predicate(item)) return;
    const last = runs[runs.length - 1];
    if (last && last[0] + last[1] === index) last[1]++;
    else runs.push([index, 1]);
  });
  return runs;
}

/** Returns the same blocks and token counts as `Window.blocks` in Python. */
export function getStepBlocks(trace: TracePayload, step: Step): PositionedBlock[] {
  const blocks = expandRuns(step.runs).map((id) => {
    const block = { ...getBlock(trace, id), index: 0, start: 0 };
    if (step.input?.includes(id)) block.segment = "input";
    if (step.primer?.[0] === id) block.tokens += step.primer[1];
    return block;
  });
  for (const [segment, tokens] of Object.entries(step.segments)) {
    scaleTokens(
      blocks.filter((block) => block.segment === segment),
      tokens,
    );
  }
  if (step.segments.unseen && blocks.length)
    blocks.unshift(createUnseenBlock(step.segments.unseen));
  let start = 0;
  blocks.forEach((block, index) => {
    block.index = index;
    block.start = start;
    start += block.tokens;
  });
  return blocks;
}

function createUnseenBlock(tokens: number): PositionedBlock {
  const fields = { segment: "unseen", role: "system", kind: "unseen", tool: null };
  return { ...fields, id: UNSEEN_ID, textId: UNSEEN_ID, tokens, index: 0, start: 0 };
}

function scaleTokens(blocks: Block[], target: number): void {
  const originalTotal = sumTokens(blocks);
  let cumulative = 0;
  let allocated = 0;
  for (const block of blocks) {
    cumulative += block.tokens;
    block.tokens = originalTotal
      ? Math.floor((cumulative * target) / originalTotal) - allocated
      : 0;
    allocated += block.tokens;
  }
}

export function sumSegments(segments: Segments): number {
  return Object.values(segments).reduce((a, b) => a + b, 0);
}

export function sumTokens(blocks: { tokens: number }[]): number {
  return blocks.reduce((subtotal, block) => subtotal + block.tokens, 0);
}

/** Returns the position of the block's midpoint in its window, from 0 to 1. */
export function getDepth(block: PositionedBlock, step: Step): number {
  return (block.start + block.tokens / 2) / (step.tokens || 1);
}

export function isInTrough(block: PositionedBlock, step: Step, curve: Curve): boolean {
  return interpolateRisk(curve, getDepth(block, step)) >= (curve.threshold ?? Infinity);
}

export function interpolateRisk({ positions, risks }: Curve, depth: number): number {
  const right = positions.findIndex((position) => position > depth);
  if (right <= 0) return risks[right ? risks.length - 1 : 0];
  const fraction = (depth - positions[right - 1]) / (positions[right] - positions[right - 1]);
  return risks[right - 1] + fraction * (risks[right] - risks[right - 1]);
}

/** Returns a label for a block that contains none of its text. */
export function getBlockLabel({ segment, role, kind, tool }: Block): string {
  if (kind === "unseen") return "billed, not shown";
  if (kind === "tool") return `${tool ?? "tool"} schema`;
  if (kind === "format") return "output schema";
  if (kind === "framing") return "framing";
  if (kind === "call" || kind === "result") return `${tool ?? "tool"} ${kind}`;
  if (segment === "input" && kind === "text") return "current input";
  if (segment === "knowledge" || segment === "memory") return segment;
  return `${role} ${kind === "text" ? "message" : kind}`;
}

export interface ToolUse {
  tool: string;
  schema: number;
  calls: number;
  arguments: number;
  results: number;
  tokens: number;
}

/** Returns the token use of each tool, largest first. */
export function summarizeToolUse(blocks: Block[]): ToolUse[] {
  const uses = new Map<string, ToolUse>();
  for (const { tool, kind, tokens } of blocks) {
    if (tool === null) continue;
    const use = uses.get(tool) ?? {
      tool,
      schema: 0,
      calls: 0,
      arguments: 0,
      results: 0,
      tokens: 0,
    };
    use[kind === "tool" ? "schema" : kind === "call" ? "arguments" : "results"] += tokens;
    use.calls += Number(kind === "call");
    use.tokens += tokens;
    uses.set(tool, use);
  }
  return [...uses.values()].sort((a, b) => b.tokens - a.tokens);
}
