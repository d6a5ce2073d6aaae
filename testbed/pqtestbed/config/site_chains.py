"""What `tls.certificate` and `tls.like` mean for the other keys of a suite."""

from pathlib import Path

from pqtestbed.certificates import site_chain
from pqtestbed.config.axes import Point, Written, say_once
from pqtestbed.errors import InputError
from pqtestbed.model.user_files import SiteChain, UserFile


def with_site_chain(point: Point, entry: Written) -> Point:
    key = "certificate" if point.get("certificate") else "like"
    changes = list(filter(point.get, ("like", "sig", "scts", "sct_sig", "padding", "mtc")))
    if key == "certificate" and changes:
        raise entry.error(
            changes[0], "can't change a certificate that is served as it is; `like` makes a twin"
        )
    try:
        follows = _served(*point[key]) if key == "certificate" else _imitated(point)
    except InputError as error:
        raise entry.error(key, str(error)) from None
    # One chain must have one spelling.
    chain = follows["sig"]
    return point | follows | {"sig": chain[:1] if chain == chain[:1] * 2 else chain}


def _served(chain: UserFile, key: UserFile, ca: UserFile) -> Point:
    site = site_chain.read_served(Path(chain), Path(key), Path(ca))
    say_once(f"{chain}: serving {site.describe()}")
    return {"certificate": SiteChain(chain, site.digest, site.server_name, key, ca), "sig": site.algorithms()}


def _imitated(point: Point) -> Point:
    site = site_chain.read_imitated(Path(path := point["like"]))
    chain, depth = point.get("sig") or site.algorithms(), site.depth
    if "sig" not in point:
        site.check_extras()
    if len(chain) not in (1, depth):
        raise InputError(
            f"{path}: this chain has {depth} certificates with its root, and sig has {len(chain)}; "
            f"give sig one algorithm, or {depth}"
        )
    say_once(f"{path}: read {site.describe()}")
    return {
        "like": SiteChain(path, site.digest, site.server_name),
        "sig": chain * (depth // len(chain)),
        "scts": point.get("scts", 0 if "mtc" in point else site.sct_count),
    }
