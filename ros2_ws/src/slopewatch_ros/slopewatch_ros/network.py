"""Confines DDS, and picks its domain."""

import os
from pathlib import Path
from typing import IO

import platformdirs

from slopewatch.errors import SlopewatchError
from slopewatch.runtime.files import lock
from slopewatch.site.schema import Site

LOOPBACK_PROFILE = Path(__file__).with_name("loopback.xml")
REPLAY_DOMAINS = range(80, 102)
# Each of these would open a way past the profile.
_OVERRIDES = (
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
)
_claims: list[IO[bytes]] = []


def confine(network: str) -> None:
    """Call before rclpy starts."""
    if network == "lan":
        os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
        return
    for name in _OVERRIDES:
        os.environ.pop(name, None)
    os.environ.update(
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",  # LOCALHOST would bind 0.0.0.0
        FASTRTPS_DEFAULT_PROFILES_FILE=str(LOOPBACK_PROFILE),
        SKIP_DEFAULT_XML_FILE="1",
    )


def live_domain(site: Site) -> int:
    if site.ros.domain is not None:
        return site.ros.domain
    given = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not given.isdecimal() or int(given) > 232:
        raise SlopewatchError(f"ROS_DOMAIN_ID must be a number from 0 to 232, not '{given}'")
    return int(given)


def claim_replay_domain(site: Site) -> int:
    """A domain that neither the live station nor another replay uses, until this process ends."""
    for domain in REPLAY_DOMAINS:
        if domain != live_domain(site):
            try:
                _claims.append(
                    lock(platformdirs.user_cache_path("slopewatch") / f"domain-{domain}.lock")
                )
            except BlockingIOError:
                continue
            return domain
    raise SlopewatchError(f"{len(REPLAY_DOMAINS)} replays are running; wait for one to end")
