description: Strike the net asset value
after: [fees]
priority: 10
steps:
  - sql: |
      replace into nav select :day, net, round(net * 100.0 / units) from closing, (
        select cash.cents - fee.cents + (select sum(cents) from holding where day = :day) as net
        from cash join fee using (day) where day = :day
      ) where closing.day = :previous_day
