description: Carry the cash forward
after: [clearing]
conditions: {yesterday: {type: job, job: dealing, date: T-1, calendar: XSHG}}
steps:
  - sql: replace into cash select :day, cash_cents - (select coalesce(sum(cents), 0) from trade where day = :day)
      from closing where day = :previous_day
