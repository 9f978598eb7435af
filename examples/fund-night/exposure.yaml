description: Report the largest holding
after: [nav]
steps:
  - id: find
    sql: select symbol, printf('%.2f', holding.cents * 100.0 / nav.cents) as percent
      from holding join nav using (day) where day = :day order by holding.cents desc limit 1
    shape: row
    set_variables: true
  - {id: send, type: mail, to: compliance@broker.example, subject: "Exposure on ${day}",
     body: "The largest holding is ${symbol}, at ${percent}% of net assets."}
