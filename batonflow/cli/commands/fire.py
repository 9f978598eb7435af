from batonflow.cli.steering import steering_command

command = steering_command("fire", "Fire a timer now.")
