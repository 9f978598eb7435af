import { Anchor, Autocomplete, Group, Select, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconHistory } from "@tabler/icons-react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useAll, useGet } from "@/api/hooks";
import { language, t } from "@/i18n";
import { actionLabel, ACTIONS } from "@/pages/runs/run";
import { shortId } from "@/pages/runs/RunTable";
import { useHashSearch, useQueryParam } from "@/shell/location";
import { useCan } from "@/shell/session";
import { DataTable, type Column } from "@/ui/DataTable";
import { DateInput, SearchInput } from "@/ui/inputs";
import { Page } from "@/ui/Page";
import { labelOf } from "@/ui/schema";
import { Paged } from "@/ui/Paged";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { AuditProof } from "./AuditProof";

const actionName = (operation: string) => actionLabel(operation.replace(/^put_/, "save_"));
const ON_RUNS = [...Object.keys(ACTIONS), "resume", "terminate", "set_variables", "signal"];

const CHANGE = /^(snippet (?:edition|version)|[a-z]+) (.*): (created|changed|deleted)( .*)?$/;

function changeInWords(change: string) {
  const [, kind, name, verb, fields = ""] = (language === "zh" && CHANGE.exec(change)) || [];
  return kind
    ? t(`{kind} {name}: ${verb}`, { kind: labelOf(kind === "flow" ? "diagram" : kind), name }) + fields
    : change;
}

const RunChange = ({ id, job, business_date, node, variables }: Schemas["AuditedRun"]) => (
  <div>
    <Anchor component={Link} href={`/runs/${id}`}>
      {job} · {business_date} · {shortId(id)}
    </Anchor>
    {node && <div>{t("Node {node}", { node })}</div>}
    {variables.length > 0 && <div>{t("Variables set: {names}", { names: variables.join(", ") })}</div>}
  </div>
);

const COLUMNS: Column<Schemas["AuditEntry"]>[] = [
  { label: t("Time"), cell: (entry) => <Time at={entry.at} /> },
  { label: t("User"), cell: (entry) => <span title={entry.via}>{entry.user}</span> },
  { label: t("Action"), cell: (entry) => actionName(entry.run?.action ?? entry.action) },
  {
    label: t("Changes"),
    width: "42%",
    cell: (entry) => (
      <>
        {entry.run && <RunChange {...entry.run} />}
        {entry.changes.map(changeInWords).join("\n")}
        <Text c="dimmed" className="mono" fz={12}>
          {!entry.run && entry.request}
        </Text>
      </>
    ),
  },
  { label: t("Reason"), width: "16%", cell: (entry) => entry.reason },
  { label: t("Address"), cell: (entry) => entry.address },
];

/** The operations that change something, which are the actions that an entry can have. */
function useActions() {
  const paths = useGet("openapi.json", {}, { staleTime: "static" }).data?.paths ?? {};
  return Object.values(paths as Record<string, Record<string, { operationId: string }>>)
    .flatMap((path) =>
      Object.entries(path).flatMap(([method, { operationId }]) => (method === "get" ? [] : [operationId])),
    )
    .filter(
      (id) =>
        !/^(preview_|start_(run|oidc)|call_back|publish_message|deliver_to|(check|compare)_flow|act_on_node|act_on_run|correct_variables|signal_node)/.test(
          id,
        ),
    )
    .concat(ON_RUNS)
    .map((value) => ({ value, label: actionName(value) }))
    .sort((a, b) => a.label.localeCompare(b.label));
}

/** Midnight in the browser's timezone, in which the times are shown. */
function midnight(date: string | null, daysLater = 0) {
  const moment = new Date(`${date}T00:00`);
  moment.setDate(moment.getDate() + daysLater);
  return moment.getFullYear() >= 1970 ? moment.toISOString() : undefined;
}

export default function Audit() {
  const [about, setAbout] = useQueryParam("about");
  const [user, setUser] = useQueryParam("user");
  const [action, setAction] = useQueryParam("action");
  const [from, setFrom] = useQueryParam("from");
  const [to, setTo] = useQueryParam("to");
  const [search] = useDebouncedValue(useHashSearch(), 200);
  const seesAll = useCan("auditor");
  const users = useAll("users", {}, { enabled: useCan("admin") }).data?.map(({ name }) => name);
  return (
    <Page title={t("Audit log")} actions={seesAll && <AuditProof />}>
      <Group gap="xs" align="end">
        <SearchInput label={t("About")} placeholder={t("A job or other name")} value={about} onChange={setAbout} />
        <Autocomplete w={150} label={t("User")} limit={50} data={users} value={user} onChange={setUser} />
        <Select
          w={200}
          label={t("Action")}
          placeholder={t("All")}
          searchable
          clearable
          data={useActions()}
          value={action || null}
          onChange={setAction}
        />
        <DateInput label={t("First day")} value={from} onChange={setFrom} />
        <DateInput label={t("Last day")} value={to} onChange={setTo} />
      </Group>
      <Entries filters={new URLSearchParams(search)} />
    </Page>
  );
}

function Entries({ filters }: { filters: URLSearchParams }) {
  const [about, user, action] = ["about", "user", "action"].map((name) => filters.get(name)?.trim());
  const query = {
    about,
    user,
    action,
    since: midnight(filters.get("from")),
    until: midnight(filters.get("to"), 1),
  };
  return (
    <Paged path="audit" query={query} empty={<Empty icon={IconHistory} title={t("Nothing matches")} />}>
      {(entries) => <DataTable rows={entries} columns={COLUMNS} keyOf={({ id }) => id} />}
    </Paged>
  );
}
