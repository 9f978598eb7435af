import { Anchor, SegmentedControl } from "@mantine/core";
import { IconEyeCheck } from "@tabler/icons-react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { DataTable, type Column } from "@/ui/DataTable";
import { Page } from "@/ui/Page";
import { Paged } from "@/ui/Paged";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { ChangeState, summaryInWords } from "./words";

const COLUMNS: Column<Schemas["ChangeItem"]>[] = [
  {
    label: t("Changes"),
    width: "38%",
    cell: ({ id, summary, count }) => (
      <Anchor component={Link} href={`/changes/${id}`}>
        {summary.map(summaryInWords).join("\n")}
        {count > summary.length && `\n${t("{count} in all", { count })}`}
      </Anchor>
    ),
  },
  { label: t("State"), cell: ({ state }) => <ChangeState state={state} /> },
  { label: t("Asked by"), cell: (change) => change.requested_by },
  { label: t("Time"), cell: (change) => <Time at={change.requested_at} /> },
  { label: t("Reason"), width: "20%", cell: (change) => change.reason },
  { label: t("Decided by"), cell: (change) => change.decided_by },
];

export default function Changes() {
  const [shown, setShown] = useQueryParam("show");
  const choice = (
    <SegmentedControl
      size="xs"
      data={[
        { value: "waiting", label: t("Waits for approval") },
        { value: "all", label: t("All") },
      ]}
      value={shown || "waiting"}
      onChange={setShown}
    />
  );
  const hint = t("In a tenant with four eyes, each change waits here until another person approves it.");
  return (
    <Page title={t("Changes")} beside={choice}>
      <Paged
        path="changes"
        query={{ state: shown === "all" ? undefined : "waiting" }}
        refetchInterval={10_000}
        empty={<Empty icon={IconEyeCheck} title={t("No change waits")} hint={hint} />}
      >
        {(changes) => <DataTable rows={changes} columns={COLUMNS} keyOf={({ id }) => id} />}
      </Paged>
    </Page>
  );
}
