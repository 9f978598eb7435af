from batonflow.cli.steering import steering_command

command = steering_command("retry", "Try a failed or unknown node again.")
