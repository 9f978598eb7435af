description: Confirm the units issued
after: [dealing]
deadline: "22:00"
