import { createTheme, type CSSVariablesResolver } from "@mantine/core";
import { t } from "@/i18n";

const small = { defaultProps: { size: "xs" } };
const SMALL =
  "Button Input TextInput PasswordInput NumberInput Textarea Select NativeSelect MultiSelect Autocomplete TagsInput Checkbox Radio Switch";

export const theme = createTheme({
  primaryColor: "indigo",
  primaryShade: { light: 7, dark: 6 },
  defaultRadius: 6,
  cursorType: "pointer",
  respectReducedMotion: true,
  fontFamily: 'Inter, system-ui, "Segoe UI", "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif',
  fontSizes: { xs: "13px", sm: "13px", md: "14px", lg: "16px", xl: "20px" },
  headings: { fontWeight: "600" },
  colors: {
    dark: [
      "#d9dce3",
      "#b6bbc7",
      "#969cab",
      "#666d7d",
      "#383d4a",
      "#2c303b",
      "#22252e",
      "#191b22",
      "#14161b",
      "#0f1014",
    ],
  },
  components: {
    ...Object.fromEntries(SMALL.split(" ").map((name) => [name, small])),
    InputWrapper: { defaultProps: { size: "xs", inputWrapperOrder: ["label", "input", "error", "description"] } },
    Badge: { defaultProps: { variant: "light", radius: "sm", tt: "none", fw: 600, fz: 12, px: 7, miw: "max-content" } },
    Table: { defaultProps: { highlightOnHover: true, verticalSpacing: 7, horizontalSpacing: "sm", fz: "sm" } },
    SegmentedControl: {
      defaultProps: { size: "xs", withItemsBorders: false },
      styles: { label: { paddingInline: 10 } },
    },
    Tooltip: { defaultProps: { openDelay: 400, fz: 12 } },
    Modal: { defaultProps: { closeButtonProps: { "aria-label": t("Close") } }, styles: { title: { fontWeight: 600 } } },
  },
});

/** Mantine's own greys and tints are too pale to read at this size. */
export const cssVariables: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    "--mantine-color-text": "#1f2430",
    "--mantine-color-dimmed": "#667085",
    "--mantine-color-yellow-light-color": "#946200",
    "--mantine-color-teal-light-color": "#087f5b",
    "--line": "#e4e7ec",
    "--sunken": "#f7f8fa",
  },
  dark: { "--line": "#2c303b", "--sunken": "#14161b" },
});
