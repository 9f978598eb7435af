/** A site admin acts in another tenant by naming it in each request. The choice belongs to one browser tab. */

const KEY = "batonflow.tenant";

export const actingIn = sessionStorage.getItem(KEY);

export function switchTenant(name: string) {
  if (name === "default") sessionStorage.removeItem(KEY);
  else sessionStorage.setItem(KEY, name);
  history.replaceState(null, "", "#/");
  location.reload();
}

if (actingIn) {
  const send = window.fetch.bind(window);
  window.fetch = async (url, options) => {
    const headers = new Headers(options?.headers);
    headers.set("Batonflow-Tenant", encodeURIComponent(actingIn));
    const response = await send(url, { ...options, headers });
    const operation = String(url).replace("api/v1/", "");
    // Whoever logs in next starts in their own tenant.
    if (operation === "me" ? [403, 404].includes(response.status) : /^log(in|out)$/.test(operation) && response.ok) {
      sessionStorage.removeItem(KEY);
      location.reload();
    }
    return response;
  };
}
