import { t } from "@/i18n";

export type Piece = { attempt: number; sequence: number; text: string };
export type Line = { text: string; number?: number; heading?: true };

const MOST_LINES = 500_000; // browsers cannot scroll much further
const LONGEST_ROW = 2000;
const COLOUR_CODE = new RegExp(`${String.fromCharCode(27)}\\[[0-9;]*[A-Za-z]`, "g");

/** One visit's log as rows, growing piece by piece. */
export class LogLines {
  lines: Line[] = [];
  dropped = 0;
  attempt = 0;
  sequence = 0;
  private number = 0;
  private unfinished: Line | undefined;

  add({ attempt, sequence, text }: Piece) {
    if (attempt !== this.attempt) {
      this.lines.push({ text: t("Attempt {number}", { number: attempt }), heading: true });
      this.number = 0;
      this.unfinished = undefined;
    }
    this.attempt = attempt;
    this.sequence = sequence;
    const parts = text.replace(COLOUR_CODE, "").replaceAll("\r", "").split("\n");
    parts.forEach((part, index) => {
      const last = index === parts.length - 1;
      if (part || !last) this.append(part);
      if (!last) this.unfinished = undefined;
    });
    if (this.lines.length > MOST_LINES)
      this.dropped += this.lines.splice(0, this.lines.length - MOST_LINES * 0.9).length;
  }

  private append(part: string) {
    let line = this.unfinished;
    if (!line) this.lines.push((line = { text: "", number: ++this.number }));
    line.text += part;
    while (line.text.length > LONGEST_ROW) {
      const rest: Line = { text: line.text.slice(LONGEST_ROW) };
      line.text = line.text.slice(0, LONGEST_ROW);
      this.lines.push((line = rest));
    }
    this.unfinished = line;
  }
}
