/** Places a day's jobs in columns, each to the right of all that it waits for. */

import { projectOf, type DayJob } from "./jobs";

export const [WIDTH, HEIGHT] = [164, 44];
const [GAP_X, GAP_Y, MARGIN] = [48, 12, 12];

/** One job, or all the jobs of a folded project. */
export type Box = { id: string; project?: string; jobs: DayJob[]; inputs: Map<Box, boolean>; x: number; y: number };

function boxesOf(jobs: DayJob[], folded: Set<string>): Box[] {
  const [boxes, boxOf] = [new Map<string, Box>(), new Map<string, Box>()];
  for (const job of jobs) {
    const project = folded.has(projectOf(job)) ? projectOf(job) : undefined;
    const id = project ? `project ${project}` : job.job;
    const box: Box = boxes.get(id) ?? { id, project, jobs: [], inputs: new Map(), x: 0, y: 0 };
    boxes.set(id, box);
    boxOf.set(job.job, box);
    box.jobs.push(job);
    for (const name of job.waits_for) {
      const input = boxOf.get(name);
      const critical = !!job.critical && job.held_by === name;
      if (input && input !== box) box.inputs.set(input, critical || !!box.inputs.get(input));
    }
  }
  return [...boxes.values()];
}

export function layOut(jobs: DayJob[], folded: Set<string>) {
  const boxes = boxesOf(jobs, folded);
  const levels = new Map<Box, number>();
  function levelOf(box: Box): number {
    if (!levels.has(box)) {
      levels.set(box, -1); // two folded projects may wait for each other
      levels.set(box, Math.max(-1, ...[...box.inputs.keys()].map(levelOf)) + 1);
    }
    return levels.get(box)!;
  }
  const used = new Set(boxes.flatMap((box) => [...box.inputs.keys()]));
  const isAlone = (box: Box) => !box.inputs.size && !used.has(box);
  const columns: Box[][] = [];
  for (const box of boxes) if (!isAlone(box)) (columns[levelOf(box)] ??= []).push(box);
  function place(box: Box, column: number, row: number) {
    [box.x, box.y] = [MARGIN + column * (WIDTH + GAP_X), MARGIN + row * (HEIGHT + GAP_Y)];
  }
  // A box lies near the middle of its inputs, so that few lines cross.
  const middle = ({ inputs }: Box) => [...inputs.keys()].reduce((sum, { y }) => sum + y, 0) / (inputs.size || 1);
  columns.forEach((column, x) =>
    column.sort((one, other) => middle(one) - middle(other)).forEach((box, y) => place(box, x, y)),
  );
  const placed = boxes.filter((box) => !isAlone(box));
  return {
    placed,
    alone: boxes.filter(isAlone),
    width: Math.max(0, ...placed.map(({ x }) => x + WIDTH + MARGIN)),
    height: Math.max(0, ...placed.map(({ y }) => y + HEIGHT + MARGIN)),
  };
}

export function curve(from: Box, to: Box): string {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  return `M${x1} ${y1}C${x1 + GAP_X / 2} ${y1} ${x2 - GAP_X / 2} ${y2} ${x2} ${y2}`;
}
