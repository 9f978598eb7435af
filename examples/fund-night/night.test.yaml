the last night of a week:
  day: 2025-09-30
  done: {dealing: [2025-09-29], fees: [2025-09-29]}
  conditions: {file: {}, prices.file: {at: "19:00"}}
  stubs:
    download: {}
    read: {variables: {lines: []}}
    load: {}
    sql: {takes: PT5M}
    count: {result: {priced: 3}}
    find: {result: {symbol: "600519", percent: "41.20"}}
    add: {result: {total: "65.75"}}
    export: {}
    upload: {}
    send: {}
  expect:
    jobs:
      valuation: {started_at: "19:00:01"}
      nav: {ended_at: "19:15:01", inputs: {sql: {bound: {day: 20250930, previous_day: 20250929}}}}
      exposure: {inputs: {send: {body: "The largest holding is 600519, at 41.20% of net assets."}}}
      fee-invoice: {inputs: {send: {subject: Fees for the week to 20250930}}}
      confirmations: {inputs: {send: {attachments: [units_20250930.csv]}}}

with no prices, nothing is published:
  day: 2025-09-29
  done: {dealing: [2025-09-26]}
  until: "21:30"
  conditions: {file: {}, prices.file: {never: true}}
  stubs: {download: {}, read: {variables: {lines: []}}, load: {}, sql: {}}
  expect:
    jobs:
      prices: &waiting {status: pending}
      price-check: *waiting
      valuation: *waiting
      fees: *waiting
      nav: *waiting
      exposure: *waiting
      dealing: *waiting
      confirmations: *waiting
      publish: {status: pending, missed_deadline: true}
      fee-invoice: {status: none}
