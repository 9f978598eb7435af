description: Carry the positions forward
after: [clearing]
conditions: {yesterday: {type: job, job: dealing, date: T-1, calendar: XSHG}}
steps:
  - sql: |
      delete from position where day = :day;
      insert into position select :day, symbol, sum(quantity) from (
        select symbol, quantity from position where day = :previous_day
        union all select symbol, quantity from trade where day = :day
      ) group by symbol
