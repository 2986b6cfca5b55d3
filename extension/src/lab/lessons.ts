// Copies the lessons to the current directory through a kernel, and opens the first one.
import type { JupyterFrontEnd } from "@jupyterlab/application";
import type { KernelMessage } from "@jupyterlab/services";

const LESSONS_DIRECTORY = "context-lab-lessons";

export async function openLessons(app: JupyterFrontEnd, cwd: string): Promise<void> {
  const { contents, sessions, kernelspecs } = app.serviceManager;
  const path = contents.resolvePath(cwd, LESSONS_DIRECTORY);
  await kernelspecs.ready;
  const kernel = { name: kernelspecs.specs?.default };
  // A session's kernel starts in the directory of the session's path.
  const session = await sessions.startNew({
    path,
    name: LESSONS_DIRECTORY,
    type: "console",
    kernel,
  });
  try {
    const code = `__import__("context_lab").lessons("${LESSONS_DIRECTORY}")`;
    const reply = await session.kernel?.requestExecute({ code, store_history: false }).done;
    const failure = reply?.content as KernelMessage.IReplyErrorContent | undefined;
    if (failure?.status === "error") throw new Error(failure.evalue);
  } finally {
    await session.shutdown();
  }
  const listing = (await contents.get(path)).content as { type: string; path: string }[];
  const [firstNotebook] = listing
    .flatMap((file) => (file.type === "notebook" ? [file.path] : []))
    .sort();
  if (app.commands.hasCommand("filebrowser:go-to-path"))
    await app.commands.execute("filebrowser:go-to-path", { path });
  await app.commands.execute("docmanager:open", { path: firstNotebook });
}
