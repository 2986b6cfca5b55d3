// A block's text, fetched on demand, with search matches or word differences highlighted.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useHasText, useHost, useTexts } from "../context";
import { type Block, getBlockLabel } from "../model/blocks";
import { formatCount, pluralize } from "../model/format";
import type { TracePayload } from "../model/payload";
import { markUniqueWords, alignTexts, type DiffFragment } from "../model/word-diff";
import { type Column, Swatch } from "../components";

/** A browser takes seconds to lay out a much longer text. */
const MAX_DISPLAYED_CHARACTERS = 200_000;
const MAX_DIFF_FRAGMENTS = 4_000;
const PREVIEW_LENGTH = 160;

export function BlockLabel({ block }: { block: Block }) {
  return (
    <span class="cl-named">
      <Swatch segment={block.segment} />
      {getBlockLabel(block)}
    </span>
  );
}

/** Returns a column that previews each row's text, or no column if texts are unavailable. */
export function usePreviewColumn<Row>(
  trace: TracePayload,
  rows: Row[],
  getTextId: (row: Row) => number,
): Column<Row>[] {
  const texts = useTexts(trace, rows.map(getTextId), PREVIEW_LENGTH);
  const cell = (row: Row) => texts[getTextId(row)]?.slice(0, PREVIEW_LENGTH);
  return useHasText(trace) ? [{ title: "Text", kind: "rest", cell }] : [];
}

function MissingText() {
  const isWaiting = useHost().sendRequest !== undefined;
  return (
    <p class={isWaiting ? "cl-muted cl-placeholder cl-waiting" : "cl-muted cl-placeholder"}>
      {isWaiting
        ? "Waiting for the kernel…"
        : "The text is not kept in this copy. In a notebook, run the cell again to read it, or set save_text to keep it."}
    </p>
  );
}

/** Displays text, and scrolls to its first highlight whenever `scrollKey` changes. */
function TextPane({ children, scrollKey }: { children: ComponentChildren; scrollKey: unknown }) {
  const ref = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    const element = ref.current as HTMLElement;
    element.scrollTop = (element.querySelector<HTMLElement>("mark, del, ins")?.offsetTop ?? 0) - 38;
  }, [scrollKey]);
  return (
    <pre ref={ref} class="cl-text" tabIndex={0}>
      {children}
    </pre>
  );
}

export function BlockText({
  trace,
  textId,
  query = "",
}: {
  trace: TracePayload;
  textId: number;
  query?: string;
}) {
  const text = useTexts(trace, [textId], null)[textId];
  const marked = useMemo(() => highlightMatches(text ?? "", query), [text, query]);
  if (text === undefined) return <MissingText />;
  return (
    <TextPane scrollKey={marked}>{text ? marked : <span class="cl-muted">No text.</span>}</TextPane>
  );
}

function highlightMatches(text: string, query: string): ComponentChildren {
  const pattern = new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  const firstMatch = query ? text.search(pattern) : 0;
  const start = firstMatch > MAX_DISPLAYED_CHARACTERS / 2 ? firstMatch - 1000 : 0;
  const visibleText = text.slice(start, start + MAX_DISPLAYED_CHARACTERS);
  const fragments = query ? visibleText.split(pattern) : [visibleText];
  return [
    renderOmission(start),
    fragments.map((fragment, index) =>
      index % 2 ? <mark key={index}>{fragment}</mark> : fragment,
    ),
    renderOmission(text.length - start - visibleText.length),
  ];
}

function renderOmission(characters: number): ComponentChildren {
  return (
    characters > 0 && <span class="cl-muted"> [{formatCount(characters)} more characters] </span>
  );
}

interface WordDiffProps {
  trace: TracePayload;
  before?: number;
  after?: number;
  /** Whether the text was rewritten, which makes an aligned diff meaningless. */
  isReworded: boolean;
}

export function WordDiff({ trace, before, after, isReworded }: WordDiffProps) {
  const texts = useTexts(trace, [before ?? -1, after ?? -1], null);
  const [oldText, newText] = [before, after].map((textId) =>
    textId === undefined ? "" : texts[textId],
  );
  const [side, setSide] = useState<"Before" | "After">("Before");
  const alignment = useMemo(
    () => (isReworded && newText ? undefined : alignTexts(oldText ?? "", newText ?? "")),
    [oldText, newText, isReworded],
  );
  const [marked, wordCount] = useMemo(() => {
    const [source, target] = [oldText ?? "", newText ?? ""];
    const fragments =
      alignment ??
      (side === "Before"
        ? markUniqueWords(source, target, "removed")
        : markUniqueWords(target, source, "added"));
    return [
      renderFragments(fragments),
      fragments.filter(({ added, removed }) => added || removed).length,
    ];
  }, [oldText, newText, side]);
  if (oldText === undefined || newText === undefined) return <MissingText />;
  return (
    <>
      {!alignment && (
        <div class="cl-toolbar">
          <span class="cl-choice">
            {(["Before", "After"] as const).map((name) => (
              <button key={name} aria-pressed={side === name} onClick={() => setSide(name)}>
                {name}
              </button>
            ))}
          </span>
          <span class="cl-muted">
            {pluralize(wordCount, "word")} {side === "Before" ? "lost" : "new"}
          </span>
        </div>
      )}
      <TextPane scrollKey={marked}>{marked}</TextPane>
    </>
  );
}

function renderFragments(fragments: DiffFragment[]): ComponentChildren {
  const elements = fragments
    .slice(0, MAX_DIFF_FRAGMENTS)
    .map(({ value, added, removed }, index) => {
      const Tag = added ? "ins" : removed ? "del" : "span";
      return value && <Tag key={index}>{highlightMatches(value, "")}</Tag>;
    });
  return [
    elements,
    renderOmission(
      fragments.slice(MAX_DIFF_FRAGMENTS).reduce((sum, { value }) => sum + value.length, 0),
    ),
  ];
}
