description: Invoice the fees of the week
triggers:
  week_end: {type: calendar_offset, unit: week, reversed: true, time_of_day: "18:00", calendar: XSHG}
conditions:
  dailies: {type: job, job: fees, period: week, calendar: XSHG}
