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
