fund-books: {capacity: 2, description: Tasks at work on the fund database}
