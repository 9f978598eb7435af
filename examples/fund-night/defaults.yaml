project: fund
timezone: Asia/Shanghai
once: true
parameters:
  day: {type: trade_date, value: T, calendar: XSHG}
  previous_day: {type: trade_date, value: T-1, calendar: XSHG}
step_defaults:
  sql: {connection: fund, idempotent: true}
  ftp: {connection: exchange, retries: 3}
