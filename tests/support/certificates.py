"""A private authority, and a certificate from it for servers on loopback."""

import functools
import ssl

import trustme

from tests.support.servers import HOST


@functools.cache
def _issued():
    authority = trustme.CA()
    return authority, authority.issue_cert(HOST)


def authority_pem() -> str:
    """For a connection's `ca_certificate`."""
    return _issued()[0].cert_pem.bytes().decode()


def write_server_pem(path) -> str:
    """Write the server's key and certificate to one file."""
    _issued()[1].private_key_and_cert_chain_pem.write_to_path(path)
    return str(path)


def server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _issued()[1].configure_cert(context)
    return context
