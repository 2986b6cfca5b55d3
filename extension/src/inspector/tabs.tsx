// The tabs below the window map.
import type { FunctionComponent } from "preact";
import { useHasText } from "../context";
import { formatCount } from "../model/format";
import { getKeyTargetIndex } from "../components";
import { AttentionTab } from "./attention";
import { BlocksTab } from "./blocks";
import { ChangesTab } from "./changes";
import { CostTab, ToolsTab } from "./cost";
import { ReplyTab } from "./reply";
import type { InspectorState } from "./state";

const TABS: [id: string, title: string, Panel: FunctionComponent<{ view: InspectorState }>][] = [
  ["blocks", "Blocks", BlocksTab],
  ["changes", "Changes", ChangesTab],
  ["tools", "Tools", ToolsTab],
  ["cost", "Cost", CostTab],
  ["attention", "Attention", AttentionTab],
  ["reply", "Reply", ReplyTab],
];

export function Tabs({ view, tab }: { view: InspectorState; tab: string }) {
  const { trace, step } = view;
  const tabIndex = TABS.findIndex(([id]) => id === tab);
  const [, title, Panel] = TABS[tabIndex];
  const changeCount = step.changes?.length;
  const onKeyDown = (event: KeyboardEvent) => {
    const next = getKeyTargetIndex(event, tabIndex, TABS.length);
    if (next === undefined) return;
    view.selectTab(TABS[next][0]);
    ((event.currentTarget as HTMLElement).children[next] as HTMLElement).focus();
  };
  return (
    <div class="cl-section">
      <div class="cl-tabs">
        <div role="tablist" aria-label="Details" onKeyDown={onKeyDown}>
          {TABS.map(([id, name]) => (
            <button
              key={id}
              role="tab"
              aria-selected={id === tab}
              tabIndex={id === tab ? 0 : -1}
              onClick={() => view.selectTab(id)}
            >
              {name}
              {id === "changes" && changeCount ? (
                <span class="cl-tag">{formatCount(changeCount)}</span>
              ) : null}
            </button>
          ))}
        </div>
        <input
          type="search"
          aria-label="Search the blocks"
          placeholder={useHasText(trace) ? "Search text or tools" : "Search tools or roles"}
          value={view.query}
          onInput={(event) => view.search(event.currentTarget.value)}
        />
      </div>
      <div class="cl-panel" role="tabpanel" aria-label={title}>
        {trace.trimmed && <p class="cl-note">{trace.trimmed}</p>}
        <Panel view={view} />
      </div>
    </div>
  );
}
