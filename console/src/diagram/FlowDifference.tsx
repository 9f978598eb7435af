import "./difference.css";
import { Badge, Button, Group, SegmentedControl, Stack, Text, UnstyledButton } from "@mantine/core";
import Viewer from "bpmn-js/lib/NavigatedViewer";
import Outline from "bpmn-js/lib/features/outline";
import { useEffect, useRef, useState } from "react";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { FieldChanges } from "@/ui/FieldChanges";
import { ErrorNote } from "@/ui/states";
import { canvasOptions, fit, load, nameUnnamed, reveal } from "./canvas";
import { Marks } from "./marks";
import { Stage } from "./Stage";

type Change = Schemas["ElementChange"];
export type Side = { label: string; xml: string };
type Props = { job: string; before?: Side; after: Side; changes: Change[] };

const LOOKS = {
  create: { tone: "teal", badge: "+", title: t("Added") },
  update: { tone: "orange", badge: "~", title: t("Changed") },
  delete: { tone: "red", badge: "−", title: t("Removed") },
};
const LISTED_AT_FIRST = 50;
/** The heading of an added or removed element already says these. */
const IN_HEADING = ["name", "sourceRef", "targetRef"];

/** Two diagrams, one shown at a time, with what differs marked on them and listed as text. */
export function FlowDifference({ job, before, after, changes }: Props) {
  const [view, setView] = useState<{ showsBefore: boolean; picked?: string }>({ showsBefore: false });
  const [listed, setListed] = useState(LISTED_AT_FIRST);
  const pick = ({ id, action }: Change) =>
    setView({ picked: id, showsBefore: action === "update" ? view.showsBefore : action === "delete" });
  return (
    <div className="difference">
      <div className="difference-drawing">
        <Drawing job={job} xml={(view.showsBefore ? before! : after).xml} changes={changes} picked={view.picked} />
        {before && (
          <SegmentedControl
            size="xs"
            data={[
              { value: "before", label: before.label },
              { value: "after", label: after.label },
            ]}
            value={view.showsBefore ? "before" : "after"}
            onChange={(side) => setView({ showsBefore: side === "before" })}
          />
        )}
      </div>
      <Stack gap="sm" className="difference-list" role="list" aria-label={t("Changes")}>
        <Text size="sm" c="dimmed">
          {changes.length
            ? t("Changes: {count}", { count: changes.length })
            : t("Nothing differs, apart from any layout or formatting.")}
        </Text>
        {changes.slice(0, listed).map((change, index) => (
          <Stack key={index} gap={4} role="listitem">
            <UnstyledButton onClick={() => pick(change)}>
              <Group gap={6} wrap="nowrap">
                <Badge color={LOOKS[change.action].tone} flex="none">
                  {LOOKS[change.action].title}
                </Badge>
                <Text size="sm" fw={600} className="wraps">
                  {change.name || change.id || change.type}
                </Text>
              </Group>
            </UnstyledButton>
            <FieldChanges
              fields={change.fields.filter(({ field }) => change.action === "update" || !IN_HEADING.includes(field))}
            />
          </Stack>
        ))}
        {changes.length > listed && (
          <Button variant="default" flex="none" onClick={() => setListed(changes.length)}>
            {t("Show all {count} changes", { count: changes.length })}
          </Button>
        )}
      </Stack>
    </div>
  );
}

function Drawing({ job, xml, changes, picked }: { job: string; xml: string; changes: Change[]; picked?: string }) {
  const host = useRef<HTMLDivElement>(null);
  const [shown, setShown] = useState<{ xml: string; viewer?: Viewer; error?: Error }>();
  const { viewer, error } = shown?.xml === xml ? shown : { viewer: undefined, error: undefined };

  useEffect(() => {
    const created = new Viewer(canvasOptions(host.current!, Outline, { __init__: [nameUnnamed] }));
    let isWanted = true;
    load(created, xml, job).then(
      () => {
        if (!isWanted) return;
        fit(created, 0.25);
        new Marks(created).update(new Map(changes.map(({ id, action }) => [id, LOOKS[action]])));
        setShown({ xml, viewer: created });
      },
      (error) => isWanted && setShown({ xml, error }),
    );
    return () => {
      isWanted = false;
      setShown(undefined);
      created.destroy();
    };
  }, [job, xml, changes]);

  useEffect(() => void (viewer && picked && reveal(viewer, picked)), [viewer, picked]);

  return (
    <>
      <ErrorNote error={error} />
      <Stage host={host} viewer={viewer} />
    </>
  );
}
