// Word-level changes between two texts, in time linear in their length.
import { diffWordsWithSpace } from "diff";

export interface DiffFragment {
  value: string;
  added?: boolean;
  removed?: boolean;
}

const MAX_EDIT_LENGTH = 150;
/** The maximum length of the placeholder that replaces clipped text. */
const MAX_PLACEHOLDER_LENGTH = 400;
const WORD_PATTERN = /([\p{L}\p{N}_]+(?:[-.@/:][\p{L}\p{N}_]+)*)/u;

/** Returns an aligned word diff, or undefined if the texts differ by more than MAX_EDIT_LENGTH. */
export function alignTexts(oldText: string, newText: string): DiffFragment[] | undefined {
  const [prefixLength, suffixLength] = measureCommonAffixes(oldText, newText);
  const [removedText, addedText] = [oldText, newText].map((text) =>
    text.slice(prefixLength, text.length - suffixLength),
  );
  const replacement =
    addedText.length <= MAX_PLACEHOLDER_LENGTH || !removedText
      ? [
          { value: removedText, removed: true },
          { value: addedText, added: true },
        ]
      : undefined;
  const middle =
    (removedText &&
      addedText &&
      diffWordsWithSpace(removedText, addedText, { maxEditLength: MAX_EDIT_LENGTH })) ||
    replacement;
  return (
    middle && [
      { value: oldText.slice(0, prefixLength) },
      ...middle,
      { value: oldText.slice(oldText.length - suffixLength) },
    ]
  );
}

/** Splits `text` into fragments, setting `mark` on the words that are absent from `other`. */
export function markUniqueWords(
  text: string,
  other: string,
  mark: "added" | "removed",
): DiffFragment[] {
  const otherWords = new Set(other.split(WORD_PATTERN));
  const fragments: DiffFragment[] = [];
  text.split(WORD_PATTERN).forEach((value, index) => {
    const last = fragments[fragments.length - 1];
    if (index % 2 && !otherWords.has(value)) fragments.push({ value, [mark]: true });
    else if (last && !last[mark]) last.value += value;
    else fragments.push({ value });
  });
  return fragments;
}

/** Returns the lengths of the common prefix and suffix, at word boundaries. */
function measureCommonAffixes(oldText: string, newText: string): [number, number] {
  const maxLength = Math.min(oldText.length, newText.length);
  const isWordCharacter = (character = "") => /[\w\ud800-\udfff]/.test(character);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < maxLength && oldText[prefixLength] === newText[prefixLength])
    prefixLength++;
  while (
    prefixLength > 0 &&
    isWordCharacter(oldText[prefixLength - 1]) &&
    (isWordCharacter(oldText[prefixLength]) || isWordCharacter(newText[prefixLength]))
  )
    prefixLength--;
  while (
    prefixLength + suffixLength < maxLength &&
    oldText.at(-1 - suffixLength) === newText.at(-1 - suffixLength)
  )
    suffixLength++;
  while (suffixLength > 0 && isWordCharacter(oldText.at(-suffixLength))) suffixLength--;
  return [prefixLength, suffixLength];
}
