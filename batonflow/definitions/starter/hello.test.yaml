breaks bring a warning:
  stubs:
    count: {variables: {breaks: 3}}
    warn: {}
  expect: {status: succeeded, ran: [count, warn], not_ran: [greet]}

no breaks bring a greeting:
  stubs:
    count: {variables: {breaks: 0}}
    greet: {}
  expect: {status: succeeded, ran: [count, greet], not_ran: [warn]}
