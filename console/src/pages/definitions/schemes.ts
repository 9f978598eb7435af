/** Which options each kind of connection uses. */

function scheme(name: string, label: string, address: string, ...options: string[]) {
  return [
    name,
    { name, label, example: `${name}://${address}`, options: [...options, "timeout", "pool_size"] },
  ] as const;
}

const FILES = ["encoding", "temporary_name"];
const OAUTH = ["token_url", "client_id", "scope", "refresh_token", "proxy", "proxy_password"];
const MAIL = ["ca_certificate", "pinned_certificate", ...OAUTH];
const WEB_TLS = ["ca_certificate", "client_certificate", "private_key"];

export const SECRETS = ["password", "private_key", "refresh_token", "proxy_password"];

export const SCHEMES = new Map([
  scheme("postgresql", "PostgreSQL", "user@host:5432/database", "password", "ca_certificate"),
  scheme("mysql", "MySQL / MariaDB", "user@host:3306/database", "password", "ca_certificate"),
  scheme("oracle", "Oracle", "user@host:1521/service", "password"),
  scheme("mssql", "SQL Server", "user@host:1433/database", "password"),
  scheme("sqlite", "SQLite", "/var/data/books.db"),
  scheme("ftp", "FTP", "user@host:21", "password", ...FILES),
  scheme("ftps", "FTPS", "user@host:21", "password", "implicit_tls", "ca_certificate", ...FILES),
  scheme("sftp", "SFTP", "user@host:22", "password", "private_key", "host_key", ...FILES),
  scheme("smtp", "SMTP", "user@host:587", "password", "sender", "allow_plaintext", ...MAIL),
  scheme("smtps", "SMTPS", "user@host:465", "password", "sender", ...MAIL),
  scheme("http", "HTTP", "user@host:8080/api", "password", ...OAUTH),
  scheme("https", "HTTPS", "user@host/api", "password", ...WEB_TLS, ...OAUTH),
]);

export const OPTIONS = [...new Set([...SCHEMES.values()].flatMap(({ options }) => options))];

export const schemeOf = (url = "") => SCHEMES.get(url.trim().split(":")[0].toLowerCase());

/**
 * A URL, perhaps half typed, up to where a password could begin. `user:1234` looks like `host:1234`, so a colon is
 * taken for a port's only after a user, or before a path.
 */
export function withoutPassword(url: string): string {
  const [start] = url.match(/^([^:]*:\/*)?/)!;
  const rest = url.slice(start.length).replace(/[?&;](password|passwd|pwd)=.*/is, "");
  if (!start.endsWith("/")) return start || rest;
  return start + (/^[^:]*(@[^:]*:\d+([/?][^@]*)?|:\d+\/[^@]*)$/.test(rest) ? rest : rest.split(":")[0]);
}
