// Display formats for numbers and step labels.
import type { Step } from "./payload";

const INTEGER_FORMAT = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const COMPACT_FORMAT = new Intl.NumberFormat("en-US", { notation: "compact" });

export const formatCount = (value: number) => INTEGER_FORMAT.format(value);
export const formatCompact = (value: number) => COMPACT_FORMAT.format(value).toLowerCase();
export const formatSigned = (value: number) =>
  (value < 0 ? "−" : value ? "+" : "") + formatCount(Math.abs(value));
export const pluralize = (value: number, noun: string) =>
  `${formatCount(value)} ${noun}${value === 1 ? "" : "s"}`;
export const formatStepTokens = (step: Step) =>
  (step.estimated ? "~" : "") + formatCount(step.tokens);
export const getStepLabel = (step: Step) =>
  step.name ?? (step.number === undefined ? "Window" : `Step ${step.number}`);

/** Rounds to the nearest percent, but reserves 0% and 100% for exact values. */
export function formatPercent(part: number, total = 1): string {
  const percentage = total ? (part * 100) / total : 0;
  if (percentage > 0 && percentage < 1) return "<1%";
  return percentage > 99 && percentage < 100 ? "99%" : `${formatCount(Math.round(percentage))}%`;
}

/** Rounds down, so that a window just below a level's threshold never displays as reaching it. */
export function formatUtilization(tokens: number, budget: number): string {
  const percentage = (tokens * 100) / budget;
  return formatPercent(Math.floor(percentage) || percentage, 100);
}

export function formatDollars(dollars: number | null | undefined, estimated = false): string {
  if (dollars === null || dollars === undefined) return "unknown";
  if (dollars > 0 && dollars < 0.0001) return "<$0.0001";
  return `${estimated ? "~" : ""}$${dollars.toFixed(dollars > 0 && dollars < 0.1 ? 4 : 2)}`;
}

/** Returns `part` of `total` as a CSS percentage. */
export const toCssPercent = (part: number, total = 1) =>
  `${((part * 100) / (total || 1)).toFixed(3)}%`;
