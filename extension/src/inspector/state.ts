// The selection state of one inspector, shared by its components.
import type { PositionedBlock } from "../model/blocks";
import type { Curve, TracePayload, Step } from "../model/payload";

export interface InspectorState {
  trace: TracePayload;
  /** The index of the selected step in `trace.steps`. */
  stepIndex: number;
  step: Step;
  curve: Curve;
  blocks: PositionedBlock[];
  selectedBlock?: PositionedBlock;
  heat?: (number | null)[];
  query: string;
  /** The ids of the texts that contain `query`. */
  matchingTextIds?: Set<number>;
  selectStep(stepIndex: number): void;
  selectBlock(selectedBlock: PositionedBlock): void;
  selectTab(tab: string): void;
  search(query: string): void;
}
