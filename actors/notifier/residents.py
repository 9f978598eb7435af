from actors.notifier.deadlines import Deadlines
from actors.notifier.notifier import Notifier

RESIDENTS = [Notifier, Deadlines]
