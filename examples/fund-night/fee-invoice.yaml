description: Invoice the fees of the week
triggers: {week_end: {type: calendar_offset, unit: week, reversed: true, time_of_day: "18:00", calendar: XSHG}}
conditions: {dailies: {type: job, job: fees, period: week, calendar: XSHG}}
steps:
  - id: add
    sql: select printf('%.2f', sum(cents) / 100.0) as total from fee
      where day between strftime('%Y%m%d', :run.business_date, 'weekday 0', '-6 days') and :day
    shape: row
    set_variables: true
  - {id: send, type: mail, to: finance@broker.example, subject: "Fees for the week to ${day}",
     body: "The management fee comes to ${total}."}
