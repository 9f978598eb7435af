"""Messages between actors. Tags never change and fields are only ever appended, as the outbox stores them."""

from decimal import Decimal

import msgspec

from batonflow.schemas.messages.admission import (
    CheckNow,
    ConditionProbe,
    ConnectionProbe,
    ReadAwaited,
    SqlProbe,
    TryConnection,
)
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.files import CheckRewind, NoteFiles
from batonflow.schemas.messages.reruns import ChangeReservations
from batonflow.schemas.messages.retention import FindDeleted
from batonflow.schemas.messages.runs import (
    Act,
    Callback,
    ChildChanged,
    FindWaitingCall,
    PassGate,
    PinHost,
    ReadRun,
    RunChanged,
    StartRun,
    Wake,
)
from batonflow.schemas.messages.servers import MeasureLoad, RefreshCatalog, StopWork
from batonflow.schemas.messages.tasks import Claim, Heartbeat, ResultAndClaim, TaskResult, WriteLog
from batonflow.schemas.messages.triggers import CancelBackfill, DeliverFires, ReadTriggers, StartBackfill, SwitchTrigger

AnyMessage = (
    ReadAwaited
    | CheckNow
    | TryConnection
    | ConnectionProbe
    | SqlProbe
    | ConditionProbe
    | RaiseAlert
    | FindWaitingCall
    | MeasureLoad
    | NoteFiles
    | CheckRewind
    | ResultAndClaim
    | ChangeReservations
    | FindDeleted
    | StartRun
    | ReadRun
    | Wake
    | Act
    | Callback
    | ChildChanged
    | PinHost
    | PassGate
    | RunChanged
    | StopWork
    | RefreshCatalog
    | Claim
    | Heartbeat
    | TaskResult
    | WriteLog
    | DeliverFires
    | ReadTriggers
    | SwitchTrigger
    | StartBackfill
    | CancelBackfill
)
decode_message = msgspec.json.Decoder(AnyMessage, float_hook=Decimal).decode
