// The JupyterLab extension: output renderer, side panel, status bar item, palette and launcher.
import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette, showErrorMessage } from "@jupyterlab/apputils";
import { IConsoleTracker } from "@jupyterlab/console";
import { ILauncher } from "@jupyterlab/launcher";
import { INotebookTracker, NotebookActions } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { IStatusBar } from "@jupyterlab/statusbar";
import { LabIcon } from "@jupyterlab/ui-components";
import { trackSession } from "./channel";
import { openLessons } from "./lessons";
import { outputFactory } from "./output";
import { SidePanel } from "./panel";
import { createStatusItem } from "./status";

const NAME = "Context Lab";
const OPEN_COMMAND = "context-lab:open";
const LESSONS_COMMAND = "context-lab:lessons";
/** Lower ranks win, and the widget renderer's is -10. */
const RENDERER_RANK = -20;

const icon = new LabIcon({
  name: "context-lab:icon",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" d="M3 15h5v6H3zm6.500-4h5v10h-5zM16 7h5v14h-5zM3 3h4v2H3zm7 0h4v2h-4zm7 0h4v2h-4z"/>
  </svg>`,
});

const outputsPlugin: JupyterFrontEndPlugin<void> = {
  id: "context-lab:outputs",
  description: "Shows Context Lab's outputs, with or without a kernel.",
  autoStart: true,
  requires: [IRenderMimeRegistry],
  optional: [INotebookTracker, IConsoleTracker],
  activate(
    _,
    rendermime: IRenderMimeRegistry,
    notebooks: INotebookTracker | null,
    consoles: IConsoleTracker | null,
  ) {
    rendermime.addFactory(outputFactory, RENDERER_RANK);
    notebooks?.widgetAdded.connect((_, notebook) => trackSession(notebook.sessionContext));
    consoles?.widgetAdded.connect((_, console) => trackSession(console.sessionContext));
  },
};

function startRecording({ currentWidget: notebook }: INotebookTracker): void {
  if (!notebook) return;
  notebook.model?.sharedModel.insertCell(0, { cell_type: "code", source: "%load_ext context_lab" });
  notebook.content.deselectAll();
  notebook.content.activeCellIndex = 0;
  void NotebookActions.run(notebook.content, notebook.sessionContext);
}

function activatePanel(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  palette: ICommandPalette | null,
  launcher: ILauncher | null,
  statusBar: IStatusBar | null,
): void {
  const panel = new SidePanel(notebooks, () => startRecording(notebooks));
  const openPanel = () => app.shell.activateById(panel.id);
  // JupyterLab widens its sidebar to fit, whereas Notebook would clip the panel.
  if (app.name === "JupyterLab") panel.node.style.minWidth = "380px";
  panel.title.icon = icon;
  panel.title.caption = NAME;
  app.shell.add(panel, "right", { rank: 500 });
  app.commands.addCommand(OPEN_COMMAND, {
    label: ({ launcher }) => (launcher ? "Inspector" : `Open the ${NAME} Panel`),
    icon: ({ launcher }) => (launcher ? icon : undefined),
    execute: openPanel,
  });
  app.commands.addCommand(LESSONS_COMMAND, {
    label: ({ launcher }) => (launcher ? "Lessons" : `Open the ${NAME} Lessons`),
    icon: ({ launcher }) => (launcher ? icon : undefined),
    execute: ({ cwd }) =>
      openLessons(app, String(cwd ?? "")).catch((error) =>
        showErrorMessage("The lessons could not be opened", error),
      ),
  });
  for (const command of [OPEN_COMMAND, LESSONS_COMMAND]) {
    palette?.addItem({ command, category: NAME });
    launcher?.add({ command, category: NAME, args: { launcher: true } });
  }
  statusBar?.registerStatusItem("context-lab:status", {
    item: createStatusItem(notebooks, openPanel),
    align: "left",
    rank: 10,
  });
}

const panel: JupyterFrontEndPlugin<void> = {
  id: "context-lab:panel",
  description: "The inspector's side panel, its commands and its status bar item.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette, ILauncher, IStatusBar],
  activate: activatePanel,
};

export default [outputsPlugin, panel];
