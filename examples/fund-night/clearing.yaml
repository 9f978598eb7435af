description: Load the trades that have cleared
triggers: {evening: {type: cron, expression: 0 18 * * *, calendar: XSHG}}
conditions: {file: {type: ftp_file, connection: exchange, path: "/out/clearing_${day}.csv", stable_for: PT1S, every: PT1S}}
steps:
  - {id: download, type: ftp, action: download, remote: "/out/clearing_${day}.csv"}
  - {id: read, type: script, language: python, snippet: read-rows, args: "clearing_${day}.csv"}
  - id: load
    rows: ${lines}
    sql: delete from trade where day = :day;
      insert into trade values (:day, :id, :symbol, :quantity, :quantity * round(:price * 100))
