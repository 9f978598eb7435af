import "@mantine/core/styles.css";
import "@mantine/notifications/styles.css";
import "./shell/shell.css";
import "./shell/phone.css";
import { MantineProvider } from "@mantine/core";
import { Notifications } from "@mantine/notifications";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { queries } from "./api/hooks";
import { locale } from "./i18n";
import { Gate } from "./shell/Gate";
import { useHashPath, useHashSearch } from "./shell/location";
import { Shell } from "./shell/Shell";
import { cssVariables, theme } from "./shell/theme";

document.documentElement.lang = locale;

// The second half of a double click would act again, or land on whichever button has taken the first one's place.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target as Element).closest(".mantine-Button-root:is(form *, [role=dialog] *)"))
      return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

createRoot(document.getElementById("root")!).render(
  <MantineProvider theme={theme} cssVariablesResolver={cssVariables} defaultColorScheme="auto">
    <Notifications position="bottom-left" limit={3} containerWidth={340} />
    <QueryClientProvider client={queries}>
      <Router hook={useHashPath} searchHook={useHashSearch} hrefs={(href) => `#${href}`}>
        <Gate>
          <Shell />
        </Gate>
      </Router>
    </QueryClientProvider>
  </MantineProvider>,
);
