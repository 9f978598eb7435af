"""Which stored messages a caller may see and discard."""

from batonflow.schemas.access import Role
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.storage.databases.database import Session
from batonflow.storage.tables.messages import StoredMessage, read_matches


class MessageRights:
    """What one role gives the caller."""

    def __init__(self, ctx: Context, role: Role) -> None:
        self._who, self._role = ctx.who, role
        self._jobs = rights.jobs_with(ctx, role)

    def is_theirs(self, message: StoredMessage) -> bool:
        """It has one of their project's names and may reach their jobs, or they sent it and it can reach no others."""
        if self._jobs is None:
            return True
        reach = None if message.jobs is None else message.jobs.split()
        if rights.owns_message_name(self._who, self._role, message.name):
            return reach is None or not self._jobs.isdisjoint(reach)
        return message.sender == self._who.user and reach is not None and self._jobs.issuperset(reach)

    async def shown(self, session: Session, messages: list[StoredMessage]) -> list[StoredMessage]:
        """Those that are theirs, or have reached one of their jobs."""
        if self._jobs is None:
            return messages
        matches = await read_matches(session, [each.id for each in messages])
        reached = {match.message for match in matches if match.job in self._jobs}
        return [each for each in messages if each.id in reached or self.is_theirs(each)]
