a dropped download is tried again, and each line is loaded:
  business_date: 2025-09-30
  conditions: {file: {}}
  stubs:
    download: [{error: the link dropped}, {}]
    read: {variables: {lines: [{symbol: "600519", price: "1450.50"}]}}
    load: {}
  expect:
    attempts: {download: 2}
    inputs:
      download: {remote: /out/prices_20250930.csv}
      load: {bound_rows: [{day: 20250930, symbol: "600519", price: "1450.50"}]}

it rests over the National Day holiday:
  expect:
    fires: {first: 2025-09-30, last: 2025-10-09, at: [2025-09-30 15:30, 2025-10-09 15:30]}
