description: Issue units and close the day
after: [nav, orders]
