clearing:
  addresses: [http://services.broker.example]
