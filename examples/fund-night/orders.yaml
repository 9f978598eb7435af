description: Load the subscriptions of investors
triggers: {evening: {type: cron, expression: 30 15 * * *, calendar: XSHG}}
conditions: {file: {type: ftp_file, connection: exchange, path: "/out/orders_${day}.csv", stable_for: PT1S, every: PT1S}}
steps:
  - {id: download, type: ftp, action: download, remote: "/out/orders_${day}.csv"}
  - {id: read, type: script, language: python, snippet: read-rows, args: "orders_${day}.csv"}
  - id: load
    rows: ${lines}
    sql: delete from subscription where day = :day;
      insert into subscription values (:day, :investor, round(:amount * 100))
