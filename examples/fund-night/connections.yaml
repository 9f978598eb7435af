fund: {url: "sqlite:///srv/broker/fund.db", resources: [fund-books]}
exchange: {url: "ftp://broker@ftp.exchange.example", password: "${EXCHANGE_PASSWORD}"}
mail: {url: "smtp://smtp.broker.example", sender: batch@broker.example}
