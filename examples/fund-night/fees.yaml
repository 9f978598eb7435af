description: Accrue the management fee
after: [valuation, cash]
steps:
  - sql: replace into fee select day, round((cents + (select sum(cents) from holding where day = :day)) * 0.012 / 365)
      from cash where day = :day
