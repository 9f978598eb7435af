import { createParser } from "eventsource-parser";
import { ApiError, request } from "./client";
import { parseReply } from "./json";

interface Watch {
  /** Read again for each connection, so that a stream can resume where it stopped. */
  options: () => { path: unknown; query?: unknown };
  onEvent: (name: string, data: unknown) => void;
  onError: (error: Error) => void;
}

const RETRY_MS = 1000;

/**
 * Follows server-sent events until the returned function is called, reconnecting as needed. A hidden tab lets go of
 * its stream, because a browser opens only six connections to one server.
 */
export function watch(template: string, { options, onEvent, onError }: Watch): () => void {
  let connection = new AbortController();

  async function follow(signal: AbortSignal) {
    while (!signal.aborted) {
      const began = Date.now();
      try {
        const response = await request("get", template, { ...options(), signal });
        const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
        const parser = createParser({ onEvent: ({ event, data }) => onEvent(event ?? "", parseReply(data)) });
        for (let read = await reader.read(); !read.done && !signal.aborted; read = await reader.read())
          parser.feed(read.value);
      } catch (error) {
        if (error instanceof ApiError && !signal.aborted) onError(error);
      }
      await new Promise((resolve) => setTimeout(resolve, began + RETRY_MS - Date.now()));
    }
  }
  function restart() {
    connection.abort();
    connection = new AbortController();
    if (!document.hidden) void follow(connection.signal);
  }

  restart();
  document.addEventListener("visibilitychange", restart);
  return () => {
    connection.abort();
    document.removeEventListener("visibilitychange", restart);
  };
}
