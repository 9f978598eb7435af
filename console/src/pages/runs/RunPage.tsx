import "./run.css";
import { Alert, Anchor, Badge, Button, Stack, Tabs, Text } from "@mantine/core";
import { IconArrowsVertical } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { Link, useParams } from "wouter";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { readFlow } from "@/diagram/flows";
import { Flags } from "@/pages/day/Flags";
import { JobScope, useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { Page } from "@/ui/Page";
import { Empty, Failed, Loaded, Loading } from "@/ui/states";
import { Duration, Time } from "@/ui/time";
import { AllVisits } from "./AllVisits";
import { History, Related } from "./details";
import { RerunDialog, RunActionDialog } from "./dialogs";
import { ErrorText } from "./ErrorText";
import { Facts } from "./Facts";
import { Log } from "./Log";
import { NodePanel } from "./NodePanel";
import { canChange, foremost, isLive, isTroubled, useLiveRun, type Run, type Visit } from "./run";
import { RunDiagram, type Picked } from "./RunDiagram";
import { RunLink, RunStatus, shortId } from "./RunTable";
import { Timeline } from "./Timeline";
import { Variables } from "./Variables";
import { Waiting } from "./Waiting";

/** With `follows`, the panel moves on once the visit no longer needs anyone. */
type Choice = { node?: Picked; visit?: Visit; follows?: boolean };
type Dialog = "terminate" | "resume" | "rerun";

const needsSomeone = (visit: Visit) =>
  isTroubled(visit) || visit.state === "held" || !!visit.allowed_actions?.includes("approve");

export default function RunPage() {
  const { id } = useParams<{ id: string }>();
  const { run, error } = useLiveRun(id);
  if (run)
    return (
      <JobScope value={run.job}>
        <LiveRun run={run} stale={!!error} />
      </JobScope>
    );
  return error ? <Failed error={error} retry={() => location.reload()} /> : <Loading />;
}

function LiveRun({ run, stale }: { run: Run; stale: boolean }) {
  const { job, version } = run;
  const flow = useQuery({
    queryKey: ["flow", job, version],
    queryFn: () => readFlow(job, version),
    staleTime: "static",
  });
  const canOperate = useCan("operator");
  const [dialog, setDialog] = useState<Dialog>();
  const [tall, setTall] = useState(false);
  const [choice, setChoice] = useState<Choice>();
  const choose = (visit: Visit) => setChoice({ node: visit, visit });
  const trouble = run.nodes.findLast(isTroubled);
  if (!choice && trouble) setChoice({ node: trouble, visit: trouble, follows: true });

  const node = choice?.node;
  const visits = run.nodes.filter(({ id }) => id === node?.id);
  // A long run leaves out most visits that have ended, so one that was picked from a page stands for itself.
  const picked = choice?.visit;
  if (
    run.visit_counts &&
    picked?.ended_at &&
    !picked.allowed_actions &&
    !visits.some((each) => each.visit === picked.visit)
  )
    visits.unshift(picked);
  const visit = visits.find((each) => each.visit === picked?.visit) ?? foremost(visits);
  if (choice?.follows && !(visit && needsSomeone(visit))) setChoice(undefined);
  const logged = node ? visit : foremost(run.nodes.filter(({ attempts }) => attempts.length));
  const close = () => setDialog(undefined);
  // On a phone the panel lies above the diagram, and may be scrolled out of sight.
  const page = useRef<HTMLDivElement>(null);
  useEffect(() => void page.current!.scrollTo({ top: 0 }), [node?.id]);

  return (
    <Page
      flush
      title={shortId(run.id)}
      parent={{ label: job, href: `/jobs/${job}/runs` }}
      beside={
        <>
          <Text size="sm" c="dimmed" title={t("Business date")}>
            <time>{run.business_date}</time>
          </Text>
          <RunStatus run={run} />
          {stale && <Badge color="gray">{t("Not updating")}</Badge>}
        </>
      }
      actions={
        canOperate && (
          <>
            {canChange(run) && (run.status === "failed" || run.nodes.some(({ state }) => state === "failed")) && (
              <Button variant="default" onClick={() => setDialog("resume")}>
                {t("Resume")}
              </Button>
            )}
            {!isLive(run) && (
              <Button variant="default" onClick={() => setDialog("rerun")}>
                {t("Rerun")}
              </Button>
            )}
            {(isLive(run) || run.status === "failed") && (
              <Button variant="default" c="var(--mantine-color-red-text)" onClick={() => setDialog("terminate")}>
                {t("Terminate")}
              </Button>
            )}
          </>
        )
      }
    >
      {run.rerun_as && (
        <Alert color="gray" p="xs" px="md" radius={0} flex="none">
          {t("A rerun has taken over from this run:")} <RunLink id={run.rerun_as} />
        </Alert>
      )}
      <div ref={page} className="workbench run-page">
        <div className="fills">
          <Loaded query={flow}>
            {(xml) => (
              <RunDiagram run={run} xml={xml} selected={node?.id} onSelect={(picked) => setChoice({ node: picked })} />
            )}
          </Loaded>
          <Tabs defaultValue="timeline" keepMounted={false} className="run-tabs" data-tall={tall || undefined}>
            {/* On a phone, a tab's content may lie below the screen's edge. */}
            <Tabs.List
              onClick={({ currentTarget }) => currentTarget.parentElement!.scrollIntoView({ block: "nearest" })}
            >
              <Tabs.Tab value="timeline">{t("Timeline")}</Tabs.Tab>
              <Tabs.Tab value="log">{t("Log")}</Tabs.Tab>
              <Tabs.Tab value="variables">{t("Variables")}</Tabs.Tab>
              <Tabs.Tab value="related">{t("Related runs")}</Tabs.Tab>
              <Tabs.Tab value="history">{t("Interventions")}</Tabs.Tab>
            </Tabs.List>
            <div className="run-tabs-resize">
              <IconButton
                label={tall ? t("Show less") : t("Show more")}
                icon={IconArrowsVertical}
                onClick={() => setTall(!tall)}
              />
            </div>
            <Tabs.Panel value="timeline">
              {run.visit_counts ? (
                <AllVisits run={run} selected={visit} onSelect={choose} />
              ) : (
                <Timeline run={run} selected={visit} onSelect={choose} />
              )}
            </Tabs.Panel>
            <Tabs.Panel value="log">
              {logged ? (
                <Log key={logged.visit} runId={run.id} visit={logged} />
              ) : (
                <Empty title={t("Nothing has been logged")} />
              )}
            </Tabs.Panel>
            <Tabs.Panel value="variables">
              <Variables run={run} />
            </Tabs.Panel>
            <Tabs.Panel value="related">
              <Related run={run} />
            </Tabs.Panel>
            <Tabs.Panel value="history">
              <History run={run} />
            </Tabs.Panel>
          </Tabs>
        </div>
        <aside className="inspector">
          {node ? (
            <NodePanel
              {...{ run, node, visits, visit }}
              onVisit={choose}
              onClose={() => setChoice({})}
              onRecovered={() => setChoice((now) => now && { ...now, follows: !!now.node })}
            />
          ) : (
            <Overview run={run} onSelect={choose} />
          )}
        </aside>
      </div>
      {dialog &&
        (dialog === "rerun" ? (
          <RerunDialog run={run} onClose={close} />
        ) : (
          <RunActionDialog run={run} action={dialog} onClose={close} />
        ))}
    </Page>
  );
}

function Overview({ run, onSelect }: { run: Run; onSelect: (visit: Visit) => void }) {
  return (
    <Stack gap="sm" p="md">
      <Text fw={600}>{t("Overview")}</Text>
      {run.error && <ErrorText color={run.status === "failed" ? "red" : "gray"} text={said(run, "error")} />}
      <Flags of={run} succeeded={run.status === "succeeded"} job={run.job} day={run.business_date} />
      <Waiting run={run} onSelect={onSelect} />
      <Facts
        rows={[
          [
            t("Job"),
            <Anchor component={Link} href={`/jobs/${run.job}`}>
              {run.job}
            </Anchor>,
          ],
          [t("Version"), run.version],
          [t("Business date"), run.business_date],
          [t("Scheduled"), run.scheduled_at && <Time at={run.scheduled_at} />],
          [t("Started"), <Time at={run.started_at} />],
          [t("Ended"), <Time at={run.ended_at} />],
          [t("Duration"), <Duration from={run.started_at} to={run.ended_at} />],
          [t("Trigger"), run.trigger],
          [t("Started by"), run.started_by],
          [t("Parent run"), run.parent && <RunLink id={run.parent} />],
          [t("Rerun of"), run.rerun_of && <RunLink id={run.rerun_of} />],
          [t("Run id"), <span className="mono">{run.id}</span>],
        ]}
      />
      <Text size="sm" c="dimmed">
        {t("Select a node in the diagram or the timeline to see its attempts.")}
      </Text>
    </Stack>
  );
}
