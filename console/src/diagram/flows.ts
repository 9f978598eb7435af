import { request } from "@/api/client";
import { decodeXml } from "./xml";

export async function readFlow(job: string, version?: number): Promise<string> {
  const response = await request("get", "jobs/{job}/flow", { path: { job }, query: { version } });
  return decodeXml(await response.arrayBuffer());
}
