description: Settles the day's trades against the exchange's clearing file
project: clearing
timezone: Asia/Shanghai
once: true
deadline: "18:00"

parameters:
  day: {type: trade_date, value: T, calendar: XSHG}
  previous_day: {type: trade_date, value: T-1, calendar: XSHG}
  value_day: {type: trade_date, value: T+1, calendar: XSHG}
  quarter_end: {type: trade_date, value: S -1, calendar: XSHG}

triggers:
  close: {type: cron, expression: 30 15 * * *, calendar: XSHG}

# The short times suit the stand-ins. Over a real link, allow a file a minute or so to stand still.
conditions:
  books_closed:
    type: sql
    connection: books
    sql: select 1 from closed_day where day = :day
    every: PT1S
  clearing_file:
    type: ftp_file
    connection: exchange
    path: /out/清算_${day}.csv
    stable_for: PT2S
    every: PT1S
  risk_sign_off:
    type: local_file
    path: /srv/broker/flags/risk_${day}.ok
    stable_for: PT0S
    every: PT1S
