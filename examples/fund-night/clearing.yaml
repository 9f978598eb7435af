description: Load the trades that have cleared
triggers:
  evening: {type: cron, expression: 0 18 * * *, calendar: XSHG}
conditions:
  file:
    type: ftp_file
    connection: exchange
    path: /out/clearing_${day}.csv
    stable_for: PT1S  # over a real link, a minute or so
    every: PT1S
