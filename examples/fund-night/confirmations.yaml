description: Confirm the units issued
after: [dealing]
deadline: "22:00"
steps:
  - {id: export, sql: "select investor, units from deal where day = :day order by investor", file: "units_${day}.csv"}
  - {id: send, type: mail, to: registrar@broker.example, subject: "Units issued on ${day}",
     body: Please enter these in the register., attachments: "units_${day}.csv"}
