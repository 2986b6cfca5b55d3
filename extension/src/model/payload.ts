// The payload types, as context_lab/views/renderers/json.py writes them.
// Users' notebooks store these payloads, so the property names must not change.

export type Segments = Record<string, number>;

/** `content` is the id of an earlier block with the same text. */
export type BlockRow = [
  segment: string,
  role: string,
  kind: string,
  tool: string | null,
  tokens: number,
  content?: number,
];

export interface Change {
  action: string;
  reason: string;
  before?: number;
  after?: number;
  tokensBefore: number;
  tokensAfter: number;
  note?: string;
}

export interface Fact {
  kind: string;
  /** The id of its text. */
  value: number;
  /** The id of the block that contains it; absent if the fact is lost. */
  block?: number;
}

export interface Step {
  /** Absent for a single request. */
  number?: number;
  name?: string;
  tokens: number;
  segments: Segments;
  allowed?: Segments;
  budget?: number;
  effective?: number;
  level: string;
  status: string;
  estimated?: boolean;
  model?: string;
  agent?: string;
  cell?: string;
  parent?: number;
  attempts?: number;
  /** Block ids in reading order, as pairs of first id and count. */
  runs: number[];
  input?: number[];
  primer?: [block: number, tokens: number];
  reply?: number[];
  error?: number;
  curve: number;
  cost?: number;
  unbilled?: boolean;
  latency?: number;
  output?: number;
  cached?: number;
  cache?: { prefix: number; broke?: string; loss?: number };
  before?: Segments;
  changes?: Change[];
  cut?: boolean;
  facts?: Fact[];
}

export interface Curve {
  /** Depths in the window, from 0 to 1, and the risk at each. */
  positions: number[];
  risks: number[];
  /** The minimum risk of the trough; absent if there is no trough. */
  threshold?: number;
  source: string;
  measured?: boolean;
}

export interface SideCall {
  after?: number;
  job: string;
  model?: string;
  tokens: number;
  output?: number;
  cost?: number;
  status: string;
  reply?: number[];
}

export interface TracePayload {
  id: string;
  name: string;
  cost?: number;
  /** Whether part of the cost is based on local token counts rather than reported usage. */
  unbilled?: boolean;
  origin?: string;
  blocks: BlockRow[];
  steps: Step[];
  curves: Curve[];
  matters: Record<number, string>;
  carried: [block: number, steps: number, tokens: number, cost: number | null][];
  sideCalls: SideCall[];
  texts?: Record<number, string>;
  /** A notice of what the saved payload omits. */
  trimmed?: string;
  focus?: { step?: number; tab?: string; search?: string };
  /** How much the answer depended on each block of the focused step, from 0 to 1. */
  heat?: (number | null)[];
}

export interface Control {
  name: string;
  label: string;
  value: string | number | boolean;
  options?: string[];
  range?: [low: number, high: number, step: number];
}

export interface Figure {
  data: object[];
  layout: Record<string, unknown>;
}

export type PagePart =
  | { type: "heading"; text: string }
  | { type: "note"; text: string; tone: string | null }
  | { type: "code"; text: string; label: string }
  | { type: "stats"; items: [label: string, value: string][] }
  | {
      type: "table";
      columns: string[];
      numeric: boolean[];
      rows: string[][];
      more: number;
      steps?: number[];
    }
  | { type: "chart"; label: string; figure: Figure }
  | { type: "controls"; controls: Control[] }
  | { type: "columns"; parts: PagePart[] }
  | { type: "inspector"; recording: TracePayload };

export interface DebuggerState {
  state: "paused" | "running" | "done";
  reason: string;
}

export interface Theme {
  segments: Record<string, { label: string; color: string; ink: string }>;
  levels: Record<string, { from: number | null; color: string }>;
  statuses: Record<string, string>;
}

export interface ViewPayload {
  look: Theme;
  recording?: TracePayload;
  page?: { title: string; parts: PagePart[] };
  live?: boolean;
  traces?: [id: string, label: string][];
  chosen?: string | null;
  debugging?: DebuggerState;
  problem?: string;
}

/** Decodes compressed JSON from Base64. */
export async function decodePayload<T>(encoded: string): Promise<T> {
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}
