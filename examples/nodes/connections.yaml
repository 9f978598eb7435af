books:
  url: sqlite:///srv/broker/books.db
exchange:
  url: ftp://broker@ftp.exchange.example
  password: ${EXCHANGE_PASSWORD}
mail:
  url: smtp://smtp.broker.example
  sender: batch@broker.example
