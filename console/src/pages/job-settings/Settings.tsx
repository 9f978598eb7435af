import { Anchor, Button, Group, MultiSelect, NativeSelect, Stack, Text } from "@mantine/core";
import { Link } from "wouter";
import { useAll } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { NamesPicker, ResourcePicker } from "@/pages/definitions/ResourcePicker";
import { useCan } from "@/shell/session";
import { optionsOf } from "@/ui/inputs";
import type { Field, FieldHint } from "@/ui/SchemaForm";
import { ErrorNote } from "@/ui/states";
import { useUnsaved } from "@/ui/unsaved";
import { useJob, useJobSave, type Job } from "./editing";
import { choice, Heading, picker, StructFields, ZONES } from "./fields";
import { Holds } from "./Holds";

const OVERLAPS = {
  "": t("Default: queue if it has triggers or comes after other jobs, else start"),
  allow: t("Start it anyway"),
  queue: t("Queue it"),
  skip: t("Skip it"),
  replace: t("Terminate the earlier run"),
};

function AlertChannels({ value, onChange, label, readOnly }: Field) {
  const names = useAll("channels").data?.map(({ name }) => name);
  const modes = optionsOf({ usual: t("The default channels"), chosen: t("Only these channels") });
  return (
    <Stack gap={5}>
      <NativeSelect
        label={label}
        disabled={readOnly}
        data={modes}
        value={value ? "chosen" : "usual"}
        onChange={(event) => onChange(event.target.value === "chosen" ? [] : undefined)}
      />
      {Array.isArray(value) && (
        <MultiSelect
          aria-label={t("Channels")}
          placeholder={value.length ? "" : t("None: alerts are only listed")}
          readOnly={readOnly}
          data={names}
          value={value}
          onChange={onChange}
        />
      )}
      <Anchor component={Link} href="/channels" fz={12}>
        {t("Channels")}
      </Anchor>
    </Stack>
  );
}

const SECTIONS: [string, Record<string, FieldHint>][] = [
  [
    t("General"),
    { description: { label: t("Description"), multiline: true }, project: picker(t("Project"), "projects") },
  ],
  [
    t("Dependencies"),
    {
      after: {
        label: t("Comes after"),
        description: t("It runs on each business date once these jobs have succeeded, and needs no trigger"),
        render: (field) => <NamesPicker {...field} list="jobs" nothing={t("Nothing matches")} />,
      },
    },
  ],
  [
    t("Business date"),
    {
      timezone: { label: t("Time zone"), suggestions: ZONES },
      day_starts: {
        label: t("The day begins at"),
        description: t("Such as 06:00. Earlier times belong to the previous business date"),
      },
    },
  ],
  [
    t("Overlap"),
    {
      overlap: choice(t("If a run arrives while another is live"), OVERLAPS),
      once: { label: t("Once for each business date") },
    },
  ],
  [
    t("Resources and priority"),
    {
      resources: { label: t("Resources"), render: (field) => <ResourcePicker {...field} /> },
      priority: { label: t("Priority") },
    },
  ],
  [
    t("Alerts"),
    {
      deadline: {
        label: t("Deadline"),
        description: t("Such as 18:00. It alerts if the job has not succeeded by then"),
      },
      alerts: { label: t("Send alerts to"), render: (field) => <AlertChannels {...field} /> },
    },
  ],
];

/** For each field that was changed, what it was and what it is to be. Null stands for its default. */
type Edits = Record<string, { before: unknown; after: unknown }>;

const fieldOf = (job: Job, name: string) => job[name as keyof Job] || null;
const byField = (edits: Edits, pick: (name: string) => unknown) =>
  Object.fromEntries(Object.keys(edits).map((name) => [name, pick(name)]));
const edited = (job: Job, edits: Edits): Job => ({
  ...job,
  ...byField(edits, (name) => edits[name].after ?? undefined),
});

export default function Settings({ job }: { job: string }) {
  const saved = useJob(job);
  const canEdit = useCan("author");
  const [kept, keep] = useUnsaved<Edits>(`job/${job}/settings`);
  const edits = (canEdit && kept) || {};
  const dirty = Object.keys(edits).length > 0;
  const { action, conflict, reset } = useJobSave(
    job,
    () => ({
      before: byField(edits, (name) => edits[name].before),
      read: (latest) => byField(edits, (name) => fieldOf(latest, name)),
      write: (latest) => edited(latest, edits),
    }),
    () => keep(undefined),
  );
  function discard() {
    keep(undefined);
    reset();
  }
  function change(next: Job) {
    const all = SECTIONS.flatMap(([, fields]) => Object.keys(fields)).map(
      (name) =>
        [
          name,
          { before: name in edits ? edits[name].before : fieldOf(saved, name), after: fieldOf(next, name) },
        ] as const,
    );
    keep(Object.fromEntries(all.filter(([, { before, after }]) => toJson(before) !== toJson(after))));
  }
  return (
    <div className="page-body">
      <div className="settings-columns">
        <form
          onSubmit={(event) => {
            event.preventDefault();
            if (dirty) action.mutate();
          }}
        >
          <Stack gap="md">
            {SECTIONS.map(([title, fields]) => (
              <Stack key={title} gap={4}>
                <Heading title={title} />
                <StructFields
                  struct="Job"
                  fields={fields}
                  readOnly={!canEdit}
                  value={edited(saved, edits)}
                  onChange={change}
                />
              </Stack>
            ))}
            {conflict}
            <ErrorNote error={action.error} />
            {canEdit && (
              <Group gap="xs">
                <Button type="submit" disabled={!dirty} loading={action.isPending}>
                  {t("Save")}
                </Button>
                {dirty && (
                  <Button variant="default" onClick={discard}>
                    {t("Discard")}
                  </Button>
                )}
                {dirty && (
                  <Text size="sm" c="dimmed">
                    {t("Unsaved changes")}
                  </Text>
                )}
              </Group>
            )}
          </Stack>
        </form>
        <Holds job={job} />
      </div>
    </div>
  );
}
