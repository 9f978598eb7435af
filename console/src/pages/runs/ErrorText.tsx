import "./run.css";
import { Alert } from "@mantine/core";

/** Its first line says what failed, and a script's last lines say why, so the rest opens at its end. */
export function ErrorText({ text, color }: { text: string; color: string }) {
  const [first, ...rest] = text.split("\n");
  return (
    <Alert color={color} p="xs" className="wraps">
      <div className="mono error-text">{first}</div>
      {rest.length > 0 && (
        <div className="mono error-text" data-from-end>
          <div>{rest.join("\n")}</div>
        </div>
      )}
    </Alert>
  );
}

/** An error for a list: its first line and its last. */
export function gist(error: string): string {
  const [first, ...rest] = error.trimEnd().split("\n");
  return [first, rest.length > 1 && "…", rest.at(-1)].filter(Boolean).join(" ");
}
