"""The server half: certificates, OpenSSL's configuration, and nginx."""

from pqtestbed.server.bundle import ClientCredentials, read_bundle
from pqtestbed.server.credentials import Credentials, issue_credentials
from pqtestbed.server.nginx import Nginx, SiteError
from pqtestbed.server.openssl import write_openssl_conf
from pqtestbed.server.site import Site

__all__ = [
    "ClientCredentials",
    "Credentials",
    "Nginx",
    "Site",
    "SiteError",
    "issue_credentials",
    "read_bundle",
    "write_openssl_conf",
]
