root:
  addresses: [http://services.broker.example]
