from batonflow.cli.steering import steering_command

command = steering_command("resume", "Retry every failed node of a run.", on_node=False)
