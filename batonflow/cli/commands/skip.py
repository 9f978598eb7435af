from batonflow.cli.steering import steering_command

command = steering_command("skip", "Go on past a node without doing its work.")
