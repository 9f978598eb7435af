/** The diagram being edited: on the server, in this browser, and on the canvas. */

import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import type Modeler from "bpmn-js/lib/Modeler";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { api, hasStatus, request } from "@/api/client";
import { notifyError } from "@/api/hooks";
import { load } from "@/diagram/canvas";
import { blankDiagram, decodeXml, fromCanvas } from "@/diagram/xml";
import { useUnsaved } from "@/ui/unsaved";
import { createModeler } from "./modeler";

/** `etag` names the server's diagram that this one was made from. */
export type Copy = { xml: string; etag?: string };

export const ifMatch = (etag?: string): Record<string, string> => (etag ? { "If-Match": etag } : {});

export async function readDraft(job: string): Promise<Copy> {
  try {
    const response = await request("get", "jobs/{job}/draft", { path: { job } });
    return { xml: decodeXml(await response.arrayBuffer()), etag: response.headers.get("ETag")! };
  } catch (error) {
    if (hasStatus(error, 404)) return { xml: blankDiagram(job) };
    throw error;
  }
}

async function xmlOf(modeler: Modeler): Promise<string> {
  const { xml } = await modeler.saveXML({ format: true });
  return fromCanvas(xml!).replace(/\n *<bpmndi:BPMNLabel \/>/g, ""); // which an undone renaming leaves behind
}

const KEEP_AFTER_MS = 120;

export function useDraft(job: string, fromServer: Copy, readOnly: boolean) {
  const host = useRef<HTMLDivElement>(null);
  const [unsaved, setUnsaved] = useUnsaved<Copy>(`flow/${job}`);
  const [first] = useState((!readOnly && unsaved) || fromServer);
  const [modeler, setModeler] = useState<Modeler>();
  const [xml, setXml] = useState(first.xml);
  const [lost, setLost] = useState<string[]>([]);
  // `xml` is the saved diagram as the canvas writes it, so that undoing every change leaves nothing unsaved.
  const saved = useRef<Partial<Copy>>({ etag: first.etag });
  const pendingKeep = useRef<number>(undefined);

  async function keep(from: Modeler): Promise<string> {
    clearTimeout(pendingKeep.current);
    pendingKeep.current = undefined;
    const now = await xmlOf(from);
    setXml(now);
    setUnsaved(now === saved.current.xml ? undefined : { xml: now, etag: saved.current.etag });
    return now;
  }
  const keepNow = useEffectEvent(keep);

  useEffect(() => {
    const created = createModeler(host.current!, readOnly);
    const flush = () => void (pendingKeep.current && keepNow(created));
    created.on("commandStack.changed", ({ trigger }: { trigger: string }) => {
      if (trigger !== "clear") pendingKeep.current ??= window.setTimeout(flush, KEEP_AFTER_MS);
    });
    addEventListener("pagehide", flush);
    load(created, first.xml, job)
      .then(async (dropped) => {
        if (first === fromServer) saved.current.xml = await xmlOf(created);
        setLost(dropped);
      }, notifyError)
      .then(() => setModeler(created));
    return () => {
      flush();
      removeEventListener("pagehide", flush);
      created.destroy();
    };
  }, [job, first, fromServer, readOnly]);

  const [settled] = useDebouncedValue(xml, 200);
  const check = useQuery({
    queryKey: ["check", job, settled],
    queryFn: () => api.post("jobs/{job}/flow/check", { path: { job }, body: settled }),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });

  return {
    host,
    modeler,
    lost,
    forgetLost: () => setLost([]),
    problems: check.data?.problems,
    isUnsaved: !readOnly && !!unsaved,
    etag: () => saved.current.etag,
    current: () => xmlOf(modeler!),

    /** Puts another diagram on the canvas, as an unsaved change. */
    async replace(next: string) {
      setLost(await load(modeler!, next, job));
      await keep(modeler!);
    },

    /** Drops this browser's changes for what the server has. */
    async reload() {
      const theirs = await readDraft(job);
      setLost(await load(modeler!, theirs.xml, job));
      saved.current = { etag: theirs.etag, xml: await xmlOf(modeler!) };
      await keep(modeler!);
    },

    async save(etag = saved.current.etag) {
      const body = await keep(modeler!);
      const reply = await api.put("jobs/{job}/draft", { path: { job }, body, headers: ifMatch(etag) });
      saved.current = { xml: body, etag: reply.etag };
      await keep(modeler!);
    },
  };
}

export type Draft = ReturnType<typeof useDraft>;
