from batonflow.cli.steering import steering_command

command = steering_command(
    "terminate", "Stop a run for good, with its tasks and called runs.", on_node=False, sets_variables=False
)
