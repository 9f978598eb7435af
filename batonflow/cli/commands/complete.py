from batonflow.cli.steering import steering_command

command = steering_command("complete", "Mark a waiting, failed or unknown node as done.")
