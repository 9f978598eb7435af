description: Issue units and close the day
after: [nav, orders]
steps:
  - sql: |
      delete from deal where day = :day;
      insert into deal select day, investor, subscription.cents * 100 / per_10000_units
      from subscription join nav using (day) where day = :day;
      replace into closing
      select day, cash.cents - fee.cents + (select coalesce(sum(cents), 0) from subscription where day = :day),
        (select units from closing where day = :previous_day)
          + (select coalesce(sum(units), 0) from deal where day = :day)
      from cash join fee using (day) where day = :day
