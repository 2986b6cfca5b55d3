// Sends kernel requests while a cell runs, without JupyterLab treating the cell as finished.
import { PageConfig } from "@jupyterlab/coreutils";
import type { Kernel } from "@jupyterlab/services";

const UNTRACKED_TYPES_OPTION = "untracked_message_types";

/** Members of JupyterLab's CommHandler that Kernel.IComm omits or types as an enum. */
interface SubshellComm {
  commsOverSubshells?: string;
  subshellStarted?: Promise<void>;
}

/** Runs `exchange` while ignoring the "idle" status that follows each message of `type`. */
async function runUntracked(type: string, exchange: () => Promise<unknown>): Promise<void> {
  const updateUntrackedTypes = (edit: (types: string[]) => unknown) => {
    const types: string[] = JSON.parse(PageConfig.getOption(UNTRACKED_TYPES_OPTION) || "[]");
    edit(types);
    PageConfig.setOption(UNTRACKED_TYPES_OPTION, JSON.stringify(types));
  };
  updateUntrackedTypes((types) => types.push(type));
  await exchange().catch(() => undefined);
  updateUntrackedTypes((types) => types.splice(types.lastIndexOf(type), 1));
}

export function createSender(kernel: Kernel.IKernelConnection, comm: Kernel.IComm) {
  const subshellComm = comm as SubshellComm;
  const send = async (request: object) => comm.isDisposed || comm.send({ ...request }).done;
  if (!kernel.supportsSubshells) {
    return (request: object) => void send(request).catch(() => undefined);
  }
  const started = runUntracked("create_subshell_request", async () => {
    // A new comm is still applying the user's own setting, and would start a second subshell.
    await new Promise((resolve) => setTimeout(resolve));
    if (subshellComm.commsOverSubshells === "disabled") subshellComm.commsOverSubshells = "perComm";
    // If no subshell starts in time, the main shell responds once it is idle.
    await Promise.race([
      subshellComm.subshellStarted,
      new Promise((resolve) => setTimeout(resolve, 3_000)),
    ]);
  });
  return (request: object) =>
    void started.then(() => runUntracked("comm_msg", () => send(request)));
}
