description: Report the largest holding
after: [nav]
