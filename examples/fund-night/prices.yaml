description: Load the closing prices
triggers:
  evening: {type: cron, expression: 30 15 * * *, calendar: XSHG}
conditions:
  file:
    type: ftp_file
    connection: exchange
    path: /out/prices_${day}.csv
    stable_for: PT1S  # over a real link, a minute or so
    every: PT1S
