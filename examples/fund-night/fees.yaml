description: Accrue the management fee
after: [valuation, cash]
