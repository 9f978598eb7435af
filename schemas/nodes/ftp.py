from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from batonflow.schemas.nodes.base import NodeInputs, described
from batonflow.schemas.sentences import say


class FtpInputs(NodeInputs, kw_only=True):
    """Uploads or downloads files over FTP, FTPS or SFTP. A file gets its final name only once it is whole."""

    node_type = "ftp"

    connection: Annotated[str, described("The ftp, ftps or sftp connection")] = ""
    action: Annotated[Literal["upload", "download"], described("Which way the files go")]
    remote: Annotated[
        str, described("On the server: a file, a folder or, for a download, a pattern with * or ?", "path")
    ] = ""
    local: Annotated[
        str, described("On the executor: a file, a folder or, for an upload, a pattern with * or ?", "path")
    ] = ""
    missing_ok: Annotated[bool, described("Succeed when there is no file to transfer")] = False
    mirror: Annotated[bool, described("`local` is a folder of the executor's, with the remote path under it")] = False
    from_parameters: Annotated[bool, described("Take the server from Attemper's parameters, not a connection")] = False
    prefix: Annotated[str, described("With from_parameters: what their names start with")] = ""
    password: Annotated[str, described("With from_parameters: the password, if no parameter holds it")] = ""

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        if "connection" not in written and "from_parameters" not in written:
            yield say("the input '{field}' is required", field="connection")
        action = written.get("action", "").strip()
        source = {"upload": "local", "download": "remote"}.get(action)
        if source and not written.get(source, "").strip():
            yield say("the input `{source}` must name the files to {action}", source=source, action=action)

    @classmethod
    def touches_files(cls, written: Mapping[str, str]) -> bool:
        return True

    def safe_to_repeat(self) -> bool:
        return True

    def uses_variables(self) -> bool:
        return self.from_parameters

    def connection_name(self) -> str | None:
        return None if self.from_parameters else self.connection
