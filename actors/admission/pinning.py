from schemas.jobs import Job
from schemas.messages.runs import StartRun
from schemas.runs import RunSpec
from transport.services import Services


def pin_admission(spec: RunSpec, start: StartRun, job: Job, services: Services) -> None:
    pass
