// Renders a view payload into an element. Every host uses this entry point.
import { type ComponentChildren, render } from "preact";
import { ViewContext } from "./context";
import type { Host } from "./hosts/host";
import { EmptyState } from "./inspector/header";
import { Inspector } from "./inspector/inspector";
import type { ViewPayload } from "./model/payload";
import { Page } from "./page/page";
import charts from "./style/charts.css";
import frame from "./style/frame.css";
import inspector from "./style/inspector.css";
import components from "./style/components.css";
import tabs from "./style/tabs.css";

const STYLE = frame + components + inspector + charts + tabs;

export interface MountedView {
  showPayload(payload: ViewPayload, host: Host): void;
  showMessage(children: ComponentChildren): void;
  /** Moves the rendered view, with its selection state, to another element. */
  moveTo(node: HTMLElement): void;
  readonly isAttached: boolean;
  remove(): void;
}

export function mountView(node: HTMLElement): MountedView {
  const root = document.createElement("div");
  const renderFrame = (children: ComponentChildren) => {
    if (root.parentNode !== node) node.replaceChildren(root);
    render(<Frame>{children}</Frame>, root);
  };
  return {
    showPayload: (payload, host) => renderFrame(<App payload={payload} host={host} />),
    showMessage: (children) => renderFrame(<div class="cl-empty">{children}</div>),
    moveTo(next) {
      node = next;
      node.replaceChildren(root);
    },
    get isAttached() {
      return root.isConnected;
    },
    remove: () => render(null, root),
  };
}

function Frame({ children }: { children: ComponentChildren }) {
  return (
    <div class="cl" onKeyDown={stopUnmodifiedKeys}>
      <style>{STYLE}</style>
      {children}
    </div>
  );
}

function App({ payload, host }: { payload: ViewPayload; host: Host }) {
  const { recording: trace, page, problem } = payload;
  return (
    <ViewContext.Provider value={{ payload, host }}>
      {problem && (
        <p class="cl-note cl-bad" role="alert">
          {problem}
        </p>
      )}
      {page && <Page {...page} />}
      {trace && <Inspector key={trace.id} trace={trace} />}
      {!page && !trace && !problem && <EmptyState />}
    </ViewContext.Provider>
  );
}

/** Unmodified keys are notebook commands, so stop them. The save and run shortcuts propagate. */
function stopUnmodifiedKeys(event: KeyboardEvent): void {
  const isNotebookShortcut =
    event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
  if (!isNotebookShortcut && event.key !== "Escape") event.stopPropagation();
}
