from batonflow.cli.steering import steering_command

command = steering_command("release", "Let a held node start.")
