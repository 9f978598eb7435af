import { request } from "@/api/client";
import { download } from "@/ui/download";
import { decodeXml } from "./xml";

/** A diagram as the server has it. A draft has no version. */
export type Stored = { xml: string; etag?: string; version?: number };

export async function readStored(part: "flow" | "draft", job: string, version?: number): Promise<Stored> {
  const response = await request("get", `jobs/{job}/${part}`, { path: { job }, query: { version } });
  return {
    xml: decodeXml(await response.arrayBuffer()),
    etag: response.headers.get("ETag")!,
    version: Number(response.headers.get("Batonflow-Version")) || undefined,
  };
}

export const readFlow = async (job: string, version?: number) => (await readStored("flow", job, version)).xml;

export const exportDiagram = (name: string, xml: string) => download(`${name}.bpmn`, xml);
