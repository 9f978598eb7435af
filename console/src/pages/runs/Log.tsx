import { Anchor, Text } from "@mantine/core";
import { useVirtualizer } from "@tanstack/react-virtual";
import { useDeferredValue, useEffect, useLayoutEffect, useRef, useState, type KeyboardEvent } from "react";
import { apiUrl } from "@/api/client";
import { watch } from "@/api/events";
import { t } from "@/i18n";
import { SearchInput } from "@/ui/inputs";
import { Empty, ErrorNote, Loading } from "@/ui/states";
import { LogLines, type Line, type Piece } from "./logLines";
import { nameOf, type Visit } from "./run";

const LINE_HEIGHT = 19;

function useLog(id: string, { visit, state, attempts }: Visit) {
  const [log] = useState(() => new LogLines());
  const [status, setStatus] = useState<{ ended?: boolean; error?: Error }>({});
  const follow = state === "running";
  // An attempt may begin and end between two views of the run.
  const attemptsSeen = attempts.map((attempt) => attempt.state).join();
  useEffect(() => {
    const stop = watch("runs/{id}/logs/events", {
      options: () => ({ path: { id }, query: { visit, follow, attempt: log.attempt, sequence: log.sequence } }),
      onEvent(name, piece) {
        if (name === "end") stop();
        else log.add(piece as Piece);
        setStatus({ ended: name === "end" });
      },
      onError: (error) => setStatus({ error }),
    });
    return stop;
  }, [id, visit, follow, attemptsSeen, log]);
  return { log, ...status };
}

export function Log({ runId, visit }: { runId: string; visit: Visit }) {
  const { log, ended, error } = useLog(runId, visit);
  const [typed, setTyped] = useState("");
  const sought = useDeferredValue(typed).toLowerCase();
  const lines = sought ? log.lines.filter(({ text }) => text.toLowerCase().includes(sought)) : log.lines;
  const [match, setMatch] = useState<{ line: Line }>();
  const scroller = useRef<HTMLDivElement>(null);
  const atEnd = useRef(true);
  const rows = useVirtualizer({
    count: lines.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => LINE_HEIGHT,
    overscan: 20,
  });
  useLayoutEffect(() => {
    if (atEnd.current) scroller.current!.scrollTop = scroller.current!.scrollHeight;
  }, [lines.length]);
  useLayoutEffect(() => {
    if (!match || sought) return;
    const box = scroller.current!;
    atEnd.current = false;
    box.scrollTop = log.lines.indexOf(match.line) * LINE_HEIGHT - box.clientHeight / 2;
  }, [match, sought, log]);
  function showInContext(line: Line) {
    setMatch({ line });
    setTyped("");
  }
  const asMatch = (line: Line) => ({
    role: "button",
    tabIndex: 0,
    onClick: () => showInContext(line),
    onKeyDown: (event: KeyboardEvent) => event.key === "Enter" && showInContext(line),
  });

  const nothing = sought ? t("Nothing matches") : t("Nothing has been logged");
  return (
    <>
      <div className="toolbar">
        <Text size="sm" fw={500}>
          {nameOf(visit)}
        </Text>
        <Text size="sm" c="dimmed" mr="auto">
          {sought && lines.length > 0
            ? t("Choose a line to see it in context")
            : log.dropped > 0 && t("The first {count} lines are only in the download", { count: log.dropped })}
        </Text>
        <SearchInput placeholder={t("Filter lines")} value={typed} onChange={setTyped} />
        <Anchor
          fz="sm"
          px={6}
          download={`${runId}-${visit.id}.log`}
          href={apiUrl("runs/{id}/logs", { path: { id: runId }, query: { node: visit.id } })}
        >
          {t("Download")}
        </Anchor>
      </div>
      <ErrorNote error={error} />
      <div
        ref={scroller}
        className="log mono"
        role="log"
        aria-live="off"
        tabIndex={0}
        onScroll={({ currentTarget: box }) =>
          (atEnd.current = box.scrollHeight - box.scrollTop - box.clientHeight < 2 * LINE_HEIGHT)
        }
      >
        {!lines.length && (ended || sought || visit.state === "running" ? <Empty title={nothing} /> : <Loading />)}
        <div style={{ height: rows.getTotalSize(), position: "relative" }}>
          {rows.getVirtualItems().map(({ index, start }) => (
            <div
              key={index}
              className="log-line"
              data-number={lines[index].number}
              data-heading={lines[index].heading}
              aria-current={lines[index] === match?.line || undefined}
              style={{ top: start }}
              {...(sought && asMatch(lines[index]))}
            >
              {lines[index].text}
            </div>
          ))}
        </div>
      </div>
    </>
  );
}
