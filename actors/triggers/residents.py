from actors.triggers.backfills import Backfills
from actors.triggers.scheduler import Scheduler

RESIDENTS = [Scheduler, Backfills]
