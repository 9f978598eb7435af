parameters:
  symbol: {type: string, value: "600519"}
