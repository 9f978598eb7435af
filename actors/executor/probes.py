from actors.executor.executor import Executor


def serve_probes(executor: Executor) -> None:
    pass
