from batonflow.cli.steering import steering_command

command = steering_command("hold", "Keep a node from starting until it is released.", sets_variables=False)
