"""Keys, certificates and chains, made with the toolchain's OpenSSL."""

from pqtestbed.certificates.credentials import Credentials, issue_credentials
from pqtestbed.certificates.openssl import openssl_environment

__all__ = ["Credentials", "issue_credentials", "openssl_environment"]
