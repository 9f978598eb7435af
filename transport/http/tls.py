"""The server's certificate, which follows its files."""

import logging
import ssl
from pathlib import Path
from typing import NoReturn

from batonflow.schemas.errors import BadInput

log = logging.getLogger(__name__)


class Certificate:
    """The files are read for each new connection, which costs little beside its handshake."""

    def __init__(self, certificate: Path, key: Path | None) -> None:
        self._certificate, self._key = certificate, key or certificate
        self._contents = self._read()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        """While the files are unusable, as between the writing of one and the other, the last good pair serves."""
        if (contents := self._read()) != self._contents:
            self._contents = contents
            try:
                self._context = self._load()
                log.info("serving the new certificate in %s", self._certificate)
            except BadInput as error:
                log.warning("%s. The previous certificate stays in use", error)
        return self._context

    def _read(self) -> tuple[bytes, bytes] | None:
        try:
            return self._certificate.read_bytes(), self._key.read_bytes()
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)  # TLS 1.2 or later
        try:
            context.load_cert_chain(self._certificate, self._key, self._refuse_passphrase)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise BadInput(
                    f"the key in {self._key} is not that of the certificate in {self._certificate}"
                ) from None
            raise BadInput(
                f"{self._certificate} must hold a certificate and {self._key} its key, both as PEM text ({error})"
            ) from None
        except OSError as error:
            raise BadInput(f"cannot read {self._certificate} and {self._key}: {error.strerror}") from None
        return context

    def _refuse_passphrase(self) -> NoReturn:
        """OpenSSL would ask for it at the terminal."""
        raise BadInput(f"the key in {self._key} has a passphrase. Remove it with `openssl pkey`")
