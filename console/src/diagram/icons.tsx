import {
  IconCircleDashed,
  IconDatabase,
  IconDatabaseImport,
  IconFolderShare,
  IconMail,
  IconMessage,
  IconPlug,
  IconPuzzle,
  IconSubtask,
  IconTerminal2,
  IconUser,
  IconWorld,
  type Icon,
} from "@tabler/icons-react";
import { t } from "@/i18n";
import { labelOf } from "@/ui/schema";

type Look = { key: string; icon: Icon; color: string; label: string };

const OTHER = { key: "other", icon: IconPuzzle, color: "gray" };
const LOOKS: Look[] = [
  { key: "http", icon: IconWorld, color: "blue", label: "HTTP" },
  { key: "sql", icon: IconDatabase, color: "violet", label: "SQL" },
  { key: "load", icon: IconDatabaseImport, color: "lime", label: t("Load data") },
  { key: "script", icon: IconTerminal2, color: "teal", label: t("Script") },
  { key: "ftp", icon: IconFolderShare, color: "orange", label: t("File transfer") },
  { key: "mail", icon: IconMail, color: "pink", label: t("Mail") },
  { key: "chat", icon: IconMessage, color: "cyan", label: t("Chat") },
  { key: "bean", icon: IconPlug, color: "grape", label: "Bean" },
  { key: "noop", icon: IconCircleDashed, color: "gray", label: t("Placeholder") },
  { key: "wait", icon: IconUser, color: "orange", label: t("Wait for a person") },
  { key: "call", icon: IconSubtask, color: "indigo", label: t("Call a job") },
];

/** A node type that has no look of its own gets a plain one. */
export const lookOf = (type: string): Look =>
  LOOKS.find(({ key }) => key === type) ?? { ...OTHER, label: labelOf(type) };

/** What the canvas's shapes refer to. */
export function IconSprites() {
  return (
    <svg width={0} height={0} style={{ position: "absolute" }} aria-hidden>
      <defs>
        {[...LOOKS, OTHER].map(({ key, icon: Picture, color }) => (
          <Picture
            key={key}
            id={`node-icon-${key}`}
            size={17}
            stroke={1.8}
            color={`var(--mantine-color-${color}-text)`}
          />
        ))}
      </defs>
    </svg>
  );
}
