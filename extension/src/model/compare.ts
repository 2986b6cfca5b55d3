// Computes the changes between any two steps, with the reasons recorded between them.
import { type Block, getBlock, getStepBlocks, UNSEEN_ID } from "./blocks";
import type { Change, TracePayload } from "./payload";

export function compareSteps(trace: TracePayload, from: number, to: number): Change[] {
  const [before, after] = [from, to].map((step) => getStepBlocks(trace, trace.steps[step]));
  const addedById = new Map(subtractBlocks(after, before).map((block) => [block.id, block]));
  const addedByTextId = new Map([...addedById.values()].map((block) => [block.textId, block]));
  const edits = collectEdits(trace, from, to);
  const changes = subtractBlocks(before, after).map((block): Change => {
    const [edit, successor] = findFinalEdit(trace, edits, block, addedByTextId);
    const tokensAfter = successor && addedById.delete(successor.id) ? successor.tokens : 0;
    return {
      action: edit && (successor || edit.after === undefined) ? edit.action : "dropped",
      reason: edit?.reason ?? "",
      before: block.id,
      after: successor?.id,
      tokensBefore: block.tokens,
      tokensAfter,
    };
  });
  for (const { id, tokens } of addedById.values()) {
    changes.push({ action: "added", reason: "", after: id, tokensBefore: 0, tokensAfter: tokens });
  }
  return changes;
}

/** Returns the multiset difference of `blocks` and `others`, by text. */
export function subtractBlocks(blocks: Block[], others: Block[]): Block[] {
  const copies = new Map<number, number>();
  for (const { textId } of others) copies.set(textId, (copies.get(textId) ?? 0) + 1);
  return blocks.filter(({ textId }) => {
    const remaining = copies.get(textId) ?? 0;
    copies.set(textId, remaining - 1);
    return remaining <= 0 && textId !== UNSEEN_ID;
  });
}

function collectEdits(trace: TracePayload, from: number, to: number): Map<number, Change> {
  const edits = new Map<number, Change>();
  for (const change of trace.steps.slice(from + 1, to + 1).flatMap((step) => step.changes ?? [])) {
    if (change.before !== undefined) edits.set(getBlock(trace, change.before).textId, change);
  }
  return edits;
}

/** Returns the last edit of `block` and its successor. A block may be clipped, then summarized. */
function findFinalEdit(
  trace: TracePayload,
  edits: Map<number, Change>,
  block: Block,
  addedByTextId: Map<number, Block>,
): [Change | undefined, Block | undefined] {
  const seen = new Set<Change>();
  let edit = edits.get(block.textId);
  while (edit?.after !== undefined && !seen.has(edit)) {
    seen.add(edit);
    const { textId } = getBlock(trace, edit.after);
    if (addedByTextId.has(textId) || !edits.has(textId)) return [edit, addedByTextId.get(textId)];
    edit = edits.get(textId);
  }
  return [edit, undefined];
}
