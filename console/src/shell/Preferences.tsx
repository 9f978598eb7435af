import { useComputedColorScheme, useMantineColorScheme, UnstyledButton } from "@mantine/core";
import { IconLanguage, IconMoon, IconSun } from "@tabler/icons-react";
import { language, setLanguage, t } from "@/i18n";

export function Preferences() {
  const { setColorScheme } = useMantineColorScheme();
  const dark = useComputedColorScheme() === "dark";
  const Picture = dark ? IconSun : IconMoon;
  return (
    <>
      <UnstyledButton className="nav-link" onClick={() => setLanguage(language === "en" ? "zh" : "en")}>
        <IconLanguage size={17} stroke={1.7} />
        <span>{language === "en" ? "中文" : "English"}</span>
      </UnstyledButton>
      <UnstyledButton className="nav-link" onClick={() => setColorScheme(dark ? "light" : "dark")}>
        <Picture size={17} stroke={1.7} />
        <span>{dark ? t("Light theme") : t("Dark theme")}</span>
      </UnstyledButton>
    </>
  );
}
