import { Button, Group, Input, Select, Stack } from "@mantine/core";
import { IconTrash } from "@tabler/icons-react";
import type { Schemas } from "@/api/client";
import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { ROLE_NAMES, type Role } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { optionsOf } from "@/ui/inputs";
import type { Field } from "@/ui/SchemaForm";

type Grant = Schemas["Grant"];

export const grantInWords = ({ role, project }: Grant) => t("{role} in {project}", { role: ROLE_NAMES[role], project });

/** A user's roles in projects, one to a row. */
export function GrantsInput({ label, description, value, onChange, readOnly }: Field) {
  const grants = (value as Grant[] | undefined) ?? [];
  const known = useAll("projects").data?.map(({ name }) => name) ?? [];
  const projects = [...new Set([...known, ...grants.map(({ project }) => project)])].filter(Boolean);
  const change = (index: number, part: Partial<Grant>) => onChange(grants.with(index, { ...grants[index], ...part }));
  return (
    <Input.Wrapper label={label} description={description} labelElement="div">
      <Stack gap={6} mt={4} align="start">
        {grants.map(({ role, project }, index) => (
          <Group key={index} gap="xs" wrap="nowrap" w="100%">
            <Select
              aria-label={t("Role of grant {number}", { number: index + 1 })}
              readOnly={readOnly}
              allowDeselect={false}
              data={optionsOf(ROLE_NAMES)}
              value={role}
              onChange={(chosen) => change(index, { role: chosen as Role })}
            />
            <Select
              aria-label={t("Project of grant {number}", { number: index + 1 })}
              placeholder={t("Project")}
              required
              flex={1}
              searchable
              readOnly={readOnly}
              allowDeselect={false}
              data={projects}
              value={project || null}
              onChange={(chosen) => change(index, { project: chosen! })}
            />
            {!readOnly && (
              <IconButton
                label={t("Remove grant {number}", { number: index + 1 })}
                icon={IconTrash}
                onClick={() => onChange(grants.toSpliced(index, 1))}
              />
            )}
          </Group>
        ))}
        {!readOnly && (
          <Button
            variant="default"
            size="compact-sm"
            onClick={() => onChange([...grants, { role: "viewer", project: "" }])}
          >
            {t("Add a grant")}
          </Button>
        )}
      </Stack>
    </Input.Wrapper>
  );
}
