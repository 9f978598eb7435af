"""Messages between actors. Tags never change and fields are only ever appended, as the outbox stores them."""

from decimal import Decimal

import msgspec

from batonflow.schemas.messages import (
    admission,
    alerts,
    correlation,
    files,
    oauth,
    resources,
    runs,
    servers,
    tasks,
    triggers,
)

AnyMessage = (
    admission.AcceptRuns
    | admission.CheckNow
    | admission.ConditionProbe
    | admission.TryLoad
    | admission.LoadProbe
    | admission.ConnectionProbe
    | admission.DriveRedo
    | admission.LookAgain
    | admission.MessageCame
    | admission.ReadAwaited
    | admission.SqlProbe
    | admission.TryConnection
    | admission.WatchFiles
    | alerts.RaiseAlert
    | correlation.CheckKept
    | correlation.CheckOvertaken
    | correlation.CheckReplacing
    | correlation.DeliverMessage
    | correlation.DiscardMessage
    | correlation.NoteBacklogDelivered
    | correlation.NoteConditionMet
    | correlation.WatchForReply
    | correlation.WatchMessage
    | correlation.PublishMessage
    | correlation.RemindOfCorrection
    | correlation.StartForMessage
    | correlation.Subscribe
    | correlation.Unsubscribe
    | files.BorrowFiles
    | files.CheckBorrower
    | files.CheckRewind
    | files.ClaimFile
    | files.FindDeleted
    | files.HoldTurn
    | files.NoteFiles
    | files.ReturnFiles
    | files.SendPieces
    | oauth.PutRefreshToken
    | oauth.TakeRefreshToken
    | resources.AnswerResourceClaim
    | resources.ClaimResources
    | resources.ReadResources
    | resources.ReleaseResources
    | runs.Act
    | runs.Callback
    | runs.ChangeReservations
    | runs.ChildChanged
    | runs.FindWaitingCall
    | runs.NoteRerun
    | runs.PassGate
    | runs.PinHost
    | runs.ReadRun
    | runs.RunChanged
    | runs.StartRun
    | runs.Wake
    | servers.Drain
    | servers.ListRefusals
    | servers.MeasureLoad
    | servers.RefreshCatalog
    | servers.StopWork
    | tasks.Claim
    | tasks.DeclineTasks
    | tasks.FindTasks
    | tasks.Heartbeat
    | tasks.ResultAndClaim
    | tasks.TaskResult
    | tasks.TasksWaiting
    | tasks.WriteLog
    | triggers.CancelBackfill
    | triggers.DeliverFires
    | triggers.ReadTriggers
    | triggers.StartBackfill
    | triggers.SwitchTrigger
)
decode_message = msgspec.json.Decoder(AnyMessage, float_hook=Decimal).decode
