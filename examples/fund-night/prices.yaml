description: Load the closing prices
triggers: {evening: {type: cron, expression: 30 15 * * *, calendar: XSHG}}
conditions: {file: {type: ftp_file, connection: exchange, path: "/out/prices_${day}.csv", stable_for: PT1S, every: PT1S}}
steps:
  - {id: download, type: ftp, action: download, remote: "/out/prices_${day}.csv"}
  - {id: read, type: script, language: python, snippet: read-rows, args: "prices_${day}.csv"}
  - id: load
    rows: ${lines}
    sql: delete from price where day = :day;
      insert into price values (:day, :symbol, round(:price * 100))
