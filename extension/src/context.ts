// The view's context: its payload, its host, and hooks that fetch and search block texts.
import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Host } from "./hosts/host";
import type { TracePayload, ViewPayload } from "./model/payload";

export const ViewContext = createContext({} as { payload: ViewPayload; host: Host });

export const useHost = () => useContext(ViewContext).host;
export const usePayload = () => useContext(ViewContext).payload;
export const useTheme = () => usePayload().look;

export type Texts = Record<number, string | undefined>;

export function useHasText(trace: TracePayload): boolean {
  return useHost().sendRequest !== undefined || trace.texts !== undefined;
}

/** Sends a request debounced by `delay` ms, and returns the response to the latest `params`. */
function useRequest<T>(method: string, params: object | undefined, delay: number): T | undefined {
  const { sendRequest } = useHost();
  const serializedParams = JSON.stringify(params);
  const [response, setResponse] = useState<T>();
  useEffect(() => {
    if (!sendRequest || !params) return setResponse(undefined);
    let isCurrent = true;
    const storeResponse = (value?: T) => isCurrent && setResponse(value);
    const timer = setTimeout(
      () => sendRequest<T>(method, params).then(storeResponse, () => storeResponse()),
      delay,
    );
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [sendRequest, serializedParams]);
  return response;
}

/** Returns texts by id. Those fetched from the kernel are truncated to `limit` characters. */
export function useTexts(trace: TracePayload, ids: number[], limit: number | null): Texts {
  const validIds = ids.filter((id) => id >= 0);
  const params = { recording: trace.id, ids: validIds, limit, edition: getRevision(trace) };
  const response = useRequest<Texts>("texts", validIds.length ? params : undefined, 30);
  return Object.fromEntries(validIds.map((id) => [id, response?.[id] ?? trace.texts?.[id]]));
}

/** Returns the ids of the texts that contain `query`, ignoring case. */
export function useSearch(trace: TracePayload, query: string): number[] | undefined {
  const params = { recording: trace.id, query, edition: getRevision(trace) };
  const kernelMatches = useRequest<number[]>("search", query ? params : undefined, 120);
  const [localMatches, setLocalMatches] = useState<number[]>();
  useEffect(() => {
    const needle = query.toLowerCase();
    const texts = Object.entries(query ? (trace.texts ?? {}) : {});
    setLocalMatches(
      texts.filter(([, text]) => text.toLowerCase().includes(needle)).map(([id]) => +id),
    );
  }, [trace, query]);
  return query ? (kernelMatches ?? localMatches) : undefined;
}

const revisions = new WeakMap<TracePayload, number>();
let latestRevision = 0;

/** A new payload may reassign text ids, so its revision number invalidates earlier responses. */
function getRevision(trace: TracePayload): number {
  if (!revisions.has(trace)) revisions.set(trace, ++latestRevision);
  return revisions.get(trace) as number;
}
