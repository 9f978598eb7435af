description: Report how many prices came
after: [prices]
