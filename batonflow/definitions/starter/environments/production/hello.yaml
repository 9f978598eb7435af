# yaml-language-server: $schema=../../.schemas/job.json
# With --env production, this is laid over hello.yaml.
parameters:
  team: {type: string, value: operations}
triggers:
  evening: {type: cron, expression: 0 18 * * *, calendar: weekdays}
