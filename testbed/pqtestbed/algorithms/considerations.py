"""Five things to weigh beside speed and size, as one paper judged them for the schemes that it timed."""

from dataclasses import dataclass

from pqtestbed.algorithms.algorithm import Algorithm

CREDIT = "Barton et al., on post-quantum cryptography in TLS on a constrained device, Table 11"
AS_OF = 2019


@dataclass(frozen=True)
class Considerations:
    """None stands where the paper gives no verdict."""

    scheme: str
    problem: str
    problem_age_years: int
    np_hard: bool | None = None
    reduction: bool | None = None  # from the scheme to that problem
    rom_proof: bool | None = None  # in the random-oracle model
    qrom_proof: bool | None = None  # in the quantum one


_BY_FAMILY = {
    verdict.scheme: verdict
    for verdict in (
        Considerations("Saber", "LWE", 14, True, False, True, True),
        Considerations("Kyber", "LWE", 14, True, False, True, True),
        Considerations("FrodoKEM", "LWE", 14, True, False, True, True),
        Considerations("Dilithium", "LWE", 14, True, False, True, True),
        Considerations("NewHope", "Ring-LWE", 9, True, False, True, True),
        Considerations("qTESLA", "Ring-LWE", 9, True, False, True, True),
        Considerations("NTRU", "NTRU", 23, True, False, True, True),
        Considerations("BIKE", "MDPC codes", 41, True, True, True, False),
        Considerations("SIKE", "Isogenies", 5, False, True, True, False),
        Considerations("MQDSS", "MQ", 31, True, True, True, False),
        Considerations("Rainbow", "UOV", 20, True, False, False, False),
    )
}
_SPHINCS_BY_HASH = {
    "haraka": Considerations("SPHINCS+", "Haraka", 4),
    "sha2": Considerations("SPHINCS+", "SHA-256", 18),
    "shake": Considerations("SPHINCS+", "SHAKE256", 7),
}


def considerations(algorithm: Algorithm) -> Considerations | None:
    if algorithm.level is None:
        return None  # the NewHope and NTRU of 2016 are not the submissions that the paper judged
    if algorithm.family == "SPHINCS+":
        return next(verdict for name, verdict in _SPHINCS_BY_HASH.items() if name in algorithm.source_name)
    return _BY_FAMILY.get(algorithm.family)
