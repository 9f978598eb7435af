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


def write_pair(folder, name=HOST, authority=None):
    """Put a new certificate and key in place as a renewal does, and return the two files."""
    issued = (authority or _issued()[0]).issue_cert(name)
    folder.mkdir(exist_ok=True)
    files = folder / "server.crt", folder / "server.key"
    chain = b"".join(pem.bytes() for pem in issued.cert_chain_pems)
    for file, content in zip(files, (chain, issued.private_key_pem.bytes()), strict=True):
        file.with_suffix(".new").write_bytes(content)
        file.with_suffix(".new").replace(file)
    return files


def write_authority(folder):
    (folder / "ca.pem").write_text(authority_pem())
    return folder / "ca.pem"


def client_context() -> ssl.SSLContext:
    return ssl.create_default_context(cadata=authority_pem())
