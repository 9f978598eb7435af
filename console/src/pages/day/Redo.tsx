import { Alert, Button, Checkbox, Radio, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction, useReadOnce } from "@/api/hooks";
import { t } from "@/i18n";
import { useReason } from "@/pages/runs/dialogs";
import { OldMessages, rereading } from "@/pages/runs/OldMessages";
import { navigate } from "@/shell/location";
import { FormDialog } from "@/ui/controls";
import { DateInput } from "@/ui/inputs";
import { ErrorNote, Loading } from "@/ui/states";
import type { DatedJob } from "./overrides";

export const MOST_LISTED = 200;

export const effectsOf = ({ effects }: Schemas["RedoItem"]) =>
  effects.map(({ node, name, type, times }) => `${name || node} (${type})${times > 1 ? ` × ${times}` : ""}`).join(", ");

const NOTES = [
  ["flagged_inputs", t("These inputs are flagged, so redo or accept them first")],
  ["stops_at", t("The redo stops at these, which are marked done")],
  ["later", t("Other dates that will be flagged")],
] as const;

/** What the redo leaves as it is. */
export function RedoNotes({ redo }: { redo: Schemas["RedoView"] }) {
  return NOTES.filter(([field]) => redo[field].length > 0).map(([field, title]) => (
    <Alert key={field} color="yellow" p="xs" title={title} className="wraps">
      {redo[field]
        .slice(0, MOST_LISTED)
        .map((each) => `${each.job} ${each.business_date}`)
        .join(", ")}
      {redo[field].length > MOST_LISTED && ", …"}
    </Alert>
  ));
}

function RedoDialog({ job, day, onClose }: DatedJob & { onClose: () => void }) {
  const [reason, reasonInput] = useReason();
  const [through, setThrough] = useState("");
  const [except, setExcept] = useState<string[]>([]);
  const [same, setSame] = useState(false);
  const [repeated, setRepeated] = useState(""); // which instalments
  const chosen = { same_messages: repeated === "all", latest_messages: repeated === "latest" };
  const asked = { business_date: day, through: through || null, except, ...chosen };
  const redo = (more: object) => api.post("jobs/{job}/redo", { path: { job }, body: { ...asked, ...more } });
  const plan = useReadOnce(["redo", job, asked], () => redo({ dry_run: true }));
  const act = useAction(() => redo({ reason, same_messages: same || chosen.same_messages }).catch(rereading(plan)), {
    inline: true,
    onSuccess({ id }) {
      onClose();
      navigate(`/today?date=${day}&redo=${id}`);
    },
  });
  const { items = [], messages = [], replaced = [], instalments = [] } = plan.data ?? {};
  return (
    <FormDialog
      title={t("Redo {job} for {day}", { job, day })}
      submit={t("Redo")}
      action={act}
      disabled={!plan.data || (messages.length + replaced.length > 0 && !same) || (instalments.length > 0 && !repeated)}
      onClose={onClose}
      size="lg"
    >
      <Text size="sm">{t("These run again, each once and in order. Untick a job to accept it as it is.")}</Text>
      <Stack gap={6} mah={300} style={{ overflow: "auto" }}>
        {items.slice(0, MOST_LISTED).map((item) => (
          <Checkbox
            key={`${item.job} ${item.business_date}`}
            checked
            disabled={item.job === job}
            label={item.business_date === day ? item.job : `${item.job} ${item.business_date}`}
            description={effectsOf(item) && t("Repeats {effects}", { effects: effectsOf(item) })}
            onChange={() => setExcept([...except, item.job])}
          />
        ))}
        {items.length > MOST_LISTED && (
          <Text size="sm">{t("Showing {shown} of {all} jobs.", { shown: MOST_LISTED, all: items.length })}</Text>
        )}
        {except.map((name) => (
          <Checkbox
            key={name}
            checked={false}
            label={name}
            description={t("Accepted as it is")}
            onChange={() => setExcept(except.filter((each) => each !== name))}
          />
        ))}
        {plan.isPending && <Loading />}
      </Stack>
      <ErrorNote error={plan.error} />
      {replaced.length > 0 && (
        <Alert color="orange" p="xs" title={t("Later messages with the same keys have started runs for other dates")}>
          <Stack gap={2} mb="xs" mah={200} style={{ overflow: "auto" }}>
            {replaced.map(({ run, later }) => (
              <Text key={run} size="sm">
                {t("Run {later} may have done the work of run {run}.", { run, later })}
              </Text>
            ))}
          </Stack>
          <Checkbox label={t("Act on the old messages")} checked={same} onChange={() => setSame(!same)} />
        </Alert>
      )}
      {instalments.length > 0 && (
        <Alert color="orange" p="xs" title={t("Some keys have come again with other variables")}>
          <Stack gap={2} mb="xs" mah={200} style={{ overflow: "auto" }}>
            {instalments.map(({ run, later }) => (
              <Text key={run} size="sm">
                {t("Run {later} may have done the work of run {run}.", { run, later })}
              </Text>
            ))}
          </Stack>
          <Radio.Group value={repeated} onChange={setRepeated}>
            <Radio value="all" mb={6} label={t("Repeat the run of each message")} />
            <Radio value="latest" label={t("Repeat only the run of each key's last message")} />
          </Radio.Group>
        </Alert>
      )}
      <OldMessages choices={messages} same={same} onSame={setSame} onDiscarded={plan.refetch} />
      {plan.data && <RedoNotes redo={plan.data} />}
      <DateInput label={t("Also redo later dates, up to")} min={day} value={through} onChange={setThrough} />
      {reasonInput}
    </FormDialog>
  );
}

export function RedoButton(props: DatedJob) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button variant="default" onClick={() => setOpen(true)}>
        {t("Redo")}
      </Button>
      {open && <RedoDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}
