import { Alert, Button, Group, Stack, Text, TextInput, Title } from "@mantine/core";
import { useState } from "react";
import { useParams } from "wouter";
import { api, request, type Schemas } from "@/api/client";
import { queries, useAction, useGet, useReadOnce } from "@/api/hooks";
import { FlowDifference } from "@/diagram/FlowDifference";
import { readFlow } from "@/diagram/flows";
import { decodeXml } from "@/diagram/xml";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { useSession } from "@/shell/session";
import { FormDialog } from "@/ui/controls";
import { FieldChanges } from "@/ui/FieldChanges";
import { Page } from "@/ui/Page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { ChangeState, headingOf } from "./words";

type View = Schemas["ChangeView"];
type Verdict = "approve" | "reject";

export default function Change() {
  const { id } = useParams<{ id: string }>();
  const query = useGet("changes/{id}", { path: { id } });
  const [verdict, setVerdict] = useState<Verdict>();
  const change = query.data;
  const isOwn = change?.requested_by === useSession().name;
  const actions = change?.state === "waiting" && (
    <>
      {change.can_reject && (
        <Button variant="default" onClick={() => setVerdict("reject")}>
          {isOwn ? t("Withdraw") : t("Reject")}
        </Button>
      )}
      {!change.cannot_approve && <Button onClick={() => setVerdict("approve")}>{t("Approve")}</Button>}
    </>
  );
  return (
    <Page
      title={id}
      parent={{ label: t("Changes"), href: "/changes" }}
      beside={change && <ChangeState state={change.state} />}
      actions={actions}
    >
      <Loaded query={query}>{(change) => <Details change={change} isOwn={isOwn} />}</Loaded>
      {verdict && <Decision id={id} verdict={verdict} isOwn={isOwn} onClose={() => setVerdict(undefined)} />}
    </Page>
  );
}

function Details({ change, isOwn }: { change: View; isOwn: boolean }) {
  const waits = change.state === "waiting";
  return (
    <Stack gap="md">
      {waits && change.cannot_approve && (
        <Alert color="orange" p="xs" className="wraps">
          {isOwn
            ? t("Nothing has changed yet. It waits for another person to approve it.")
            : said(change, "cannot_approve")}
        </Alert>
      )}
      <Line label={t("Asked by")} who={change.requested_by} at={change.requested_at} reason={change.reason} />
      {change.approvals_needed > 1 && (
        <Text>{t("A token that belongs to no one asked for it, so two people must approve it.")}</Text>
      )}
      {change.first_approved_by && (
        <Text className="wraps">
          {t("{user} gave the first of two approvals.", { user: change.first_approved_by })}
        </Text>
      )}
      {change.decided_by && (
        <Line label={t("Decided by")} who={change.decided_by} at={change.decided_at!} reason={change.decision_reason} />
      )}
      {waits && isOwn && !change.reason && <Explanation id={change.id} />}
      {change.differences.map((difference, index) => (
        <Stack key={index} gap={6} component="section">
          <Title order={2} fz={14} className="wraps">
            {headingOf(difference.action, difference.kind, difference.name)}
          </Title>
          {waits && difference.kind === "flow" && difference.action !== "delete" ? (
            <Diagrams id={change.id} difference={difference} />
          ) : (
            <FieldChanges fields={fieldsOf(difference)} />
          )}
        </Stack>
      ))}
    </Stack>
  );
}

/** A decided change no longer has its diagram, so its elements are listed as fields. */
const fieldsOf = ({ fields, elements = [] }: Schemas["Difference"]) => [
  ...fields,
  ...elements.flatMap(({ id, type, action, fields }) => [
    ...(action === "update" ? [] : [{ field: id, before: null, after: null, [SIDE[action]]: type }]),
    ...fields.map((each) => ({ ...each, field: `${id}.${each.field}` })),
  ]),
];
const SIDE = { create: "after", delete: "before" };

const Line = ({ label, who, at, reason }: { label: string; who: string; at: string; reason?: string }) => (
  <Text size="sm" className="wraps">
    {label} <b>{who}</b> · <Time at={at} /> {reason && `· ${reason}`}
  </Text>
);

function Diagrams({ id, difference }: { id: string; difference: Schemas["Difference"] }) {
  const { name, action, elements = [] } = difference;
  const sides = useReadOnce(["change", id, name], async () => {
    const response = await request("get", "changes/{id}/flows/{name}", { path: { id, name } });
    return {
      before: action === "update" ? { label: t("Now"), xml: await readFlow(name) } : undefined,
      after: { label: t("To publish"), xml: decodeXml(await response.arrayBuffer()) },
    };
  });
  return <Loaded query={sides}>{(both) => <FlowDifference job={name} changes={elements} {...both} />}</Loaded>;
}

function Explanation({ id }: { id: string }) {
  const [reason, setReason] = useState("");
  const save = useAction(() => api.put("changes/{id}/reason", { path: { id }, body: { reason } }));
  return (
    <form onSubmit={(event) => (event.preventDefault(), save.mutate())}>
      <Group gap="xs" align="end">
        <TextInput
          flex={1}
          maw={560}
          autoFocus
          maxLength={2000}
          label={t("Why is this change needed?")}
          value={reason}
          onChange={(event) => setReason(event.target.value)}
        />
        <Button type="submit" disabled={!reason.trim()} loading={save.isPending}>
          {t("Save")}
        </Button>
      </Group>
    </form>
  );
}

type DecisionProps = { id: string; verdict: Verdict; isOwn: boolean; onClose: () => void };

function Decision({ id, verdict, isOwn, onClose }: DecisionProps) {
  const [reason, setReason] = useState("");
  const decide = useAction(
    // A refusal may have made it outdated.
    () =>
      api
        .post(`changes/{id}/${verdict}`, { path: { id }, body: { reason } })
        .finally(() => void queries.invalidateQueries()),
    { inline: true, onSuccess: onClose, onWaiting: onClose },
  );
  const label = verdict === "approve" ? t("Approve") : isOwn ? t("Withdraw") : t("Reject");
  return (
    <FormDialog title={label} submit={label} danger={verdict === "reject"} action={decide} onClose={onClose}>
      <TextInput
        data-autofocus
        maxLength={2000}
        label={t("Reason")}
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
    </FormDialog>
  );
}
