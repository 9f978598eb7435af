description: Publish the net asset value
after: [nav, exposure]
deadline: "21:00"
