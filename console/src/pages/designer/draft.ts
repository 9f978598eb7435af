/** The diagram being edited: on the server, in this browser, and on the canvas. */

import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import type Modeler from "bpmn-js/lib/Modeler";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { api, hasStatus, type Schemas } from "@/api/client";
import { notifyError } from "@/api/hooks";
import { load } from "@/diagram/canvas";
import { readStored, type Stored } from "@/diagram/flows";
import { withProcessChosen } from "@/diagram/processes";
import { blankDiagram, fromCanvas } from "@/diagram/xml";
import { useUnsaved } from "@/ui/unsaved";
import { createModeler } from "./modeler";

/** A diagram, with the `etag` and `version` of the server's one that it was made from. */
export type Copy = Stored & {
  /** It is an import or an old version, so it does not carry on from that one. */
  isReplacement?: boolean;
};

export const ifMatch = (etag?: string): Record<string, string> => (etag ? { "If-Match": etag } : {});

export async function readDraft(job: string): Promise<Copy> {
  try {
    return await readStored("draft", job);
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
  const saved = useRef<Partial<Copy>>({ ...first, xml: undefined });
  const [baseSince, setBaseSince] = useState(Date.now);
  const pendingKeep = useRef<number>(undefined);

  async function keep(from: Modeler): Promise<string> {
    clearTimeout(pendingKeep.current);
    pendingKeep.current = undefined;
    const now = await xmlOf(from);
    setXml(now);
    if (now === saved.current.xml) saved.current.isReplacement = false;
    setUnsaved(now === saved.current.xml ? undefined : { ...saved.current, xml: now });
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

  /** If it cannot be drawn, the canvas keeps what it had. */
  async function show(next: string) {
    const before = await xmlOf(modeler!);
    try {
      setLost(await load(modeler!, next, job));
    } catch (error) {
      if ((await xmlOf(modeler!).catch(() => "")) !== before) await load(modeler!, before, job);
      throw error;
    }
  }

  async function rebase(on: Copy) {
    saved.current = on;
    setBaseSince(Date.now());
    await keep(modeler!);
  }

  return {
    host,
    modeler,
    xml: settled,
    lost,
    forgetLost: () => setLost([]),
    problems: check.data?.problems,
    isUnsaved: !readOnly && !!unsaved,
    base: () => saved.current,
    baseSince,
    current: () => xmlOf(modeler!),

    /** Whether the canvas holds this draft of the server's, perhaps with further changes. */
    continues: (theirs: Schemas["Draft"]) =>
      !saved.current.isReplacement && !!saved.current.etag?.includes(theirs.digest),

    /** Puts another diagram on the canvas, as an unsaved change. */
    async replace(next: string) {
      await show(next);
      saved.current.isReplacement = true;
      await keep(modeler!);
    },

    async chooseProcess(id: string) {
      await show(withProcessChosen(await xmlOf(modeler!), id, job));
      await keep(modeler!);
    },

    /** Drops this browser's changes for what the server has. */
    async reload() {
      const theirs = await readDraft(job);
      await show(theirs.xml);
      await rebase({ ...theirs, xml: await xmlOf(modeler!) });
    },

    async save(etag = saved.current.etag) {
      const body = await keep(modeler!);
      const reply = await api.put("jobs/{job}/draft", { path: { job }, body, headers: ifMatch(etag) });
      await rebase({ xml: body, etag: reply.etag });
    },

    /** Publishes the canvas in place of `current`. The server's draft goes with it only if `withDraft`. */
    async publish(current: Stored | undefined, withDraft: boolean): Promise<number> {
      const [path, body] = [{ job }, await keep(modeler!)];
      if (withDraft && unsaved) await this.save();
      const { version } = await (withDraft
        ? api.post("jobs/{job}/draft/publish", {
            path,
            body: { replaces: current?.version },
            headers: ifMatch(saved.current.etag),
          })
        : api.put("jobs/{job}/flow", { path, body, headers: ifMatch(current?.etag) }));
      await rebase({ ...(await readStored("flow", job, version)), xml: body });
      return version;
    },
  };
}

export type Draft = ReturnType<typeof useDraft>;
