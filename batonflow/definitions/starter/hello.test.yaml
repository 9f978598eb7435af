# yaml-language-server: $schema=.schemas/test.json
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

a failed count is tried again:
  stubs:
    count: [{error: the disk is full}, {variables: {breaks: 0}}]
    greet: {}
  expect: {attempts: {count: 2}, variables: {breaks: 0}}
