description: Value the positions
after: [positions, prices]
