# yaml-language-server: $schema=.schemas/job.json
description: Count the day's breaks, and warn if there are any
parameters:
  team: {type: string, value: testers}
steps:
  - id: count
    bash: echo "breaks=0" >> "$BATONFLOW_OUTPUT"
    retries: 2
  - if: ${breaks > 0}
    then:
      - id: warn
        bash: echo "$team, there are $breaks breaks"
    else:
      - id: greet
        bash: echo "Hello $team, all is well"
