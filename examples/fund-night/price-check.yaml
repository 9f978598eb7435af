description: Report how many prices came
after: [prices]
steps:
  - {id: count, sql: "select count(*) as priced from price where day = :day", shape: row, set_variables: true}
  - {id: send, type: mail, to: desk@broker.example, subject: "Prices of ${day}",
     body: "${priced} closing prices are loaded."}
