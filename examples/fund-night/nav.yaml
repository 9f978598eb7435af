description: Strike the net asset value
after: [fees]
priority: 10
