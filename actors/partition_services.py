"""Every kind of actor that an engine runs beside its runs."""

from batonflow.actors.admission.controller import AdmissionController
from batonflow.actors.admission.file_watches import FileWatches
from batonflow.actors.admission.redos import Redos
from batonflow.actors.admission.trials import Trials
from batonflow.actors.alerts.deadlines import Deadlines
from batonflow.actors.alerts.notifier import Notifier
from batonflow.actors.alerts.summaries import Summaries
from batonflow.actors.correlation.correlator import Correlator
from batonflow.actors.correlation.overtaken import OvertakenReruns
from batonflow.actors.correlation.reminders import Reminders
from batonflow.actors.correlation.replaced import ReplacedMessages
from batonflow.actors.delays.delays import Delays
from batonflow.actors.refresh_tokens import RefreshTokens
from batonflow.actors.resources.keeper import ResourceKeeper
from batonflow.actors.retention.retention import Retention
from batonflow.actors.triggers.backfills import Backfills
from batonflow.actors.triggers.scheduler import Scheduler

PARTITION_SERVICES = (
    AdmissionController,
    FileWatches,
    Redos,
    RefreshTokens,
    Trials,
    Delays,
    Notifier,
    Deadlines,
    Summaries,
    Retention,
    Scheduler,
    Backfills,
    ResourceKeeper,
    Correlator,
    OvertakenReruns,
    ReplacedMessages,
    Reminders,
)
