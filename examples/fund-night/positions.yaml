description: Carry the positions forward
after: [clearing]
conditions:
  yesterday: {type: job, job: dealing, date: T-1, calendar: XSHG}
