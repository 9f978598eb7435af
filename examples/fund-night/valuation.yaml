description: Value the positions
after: [positions, prices]
steps:
  - sql: |
      delete from holding where day = :day;
      insert into holding
      select day, symbol, quantity * price.cents from position left join price using (day, symbol) where day = :day
